"""The BPMN models that the templates hold their cases against: how each process is meant to run."""

import re
from pathlib import Path

from tracemill.analysis.process.bpmn.outline import Outline
from tracemill.analysis.process.bpmn.writing import bpmn_text
from tracemill.project import model_files

REFERENCE_MODELS = {
    "sap-p2p": Outline(
        "Purchase-to-pay",
        lanes={
            "Requester": ["Create requisition"],
            "Purchasing": ["Create order", "Release order", "Delete item"],
            "Warehouse": ["Receive goods"],
            "Accounts payable": ["Post invoice", "Clear invoice"],
        },
        main_path="Need arises > Create requisition > Create order > Release due? > [No] > Still needed? > [Yes] > "
        "Receive goods > Invoice due? > [Yes] > Post invoice > Payment due? > [Yes] > Clear invoice > What is left? > "
        "[Nothing] > Item done",
        branches=[
            "Release due? > [Yes] > Release order > Release due?",
            "Still needed? > [No] > Delete item > Item deleted",
            "Invoice due? > [More goods] > Receive goods",
            "Payment due? > [More goods] > Receive goods",
            "What is left? > [Invoices] > Clear invoice",
            "What is left? > [Goods] > Receive goods",
        ],
    ),
    "sap-o2c": Outline(
        "Order-to-cash",
        lanes={
            "Sales": ["Create order", "Reject item"],
            "Shipping": ["Create delivery", "Issue goods"],
            "Billing": ["Create invoice"],
            "Accounts receivable": ["Receive payment"],
        },
        main_path="Customer orders > Create order > Accepted? > [Yes] > Create delivery > Issue goods > Invoice due? > "
        "[Yes] > Create invoice > Payment due? > [Yes] > Receive payment > What is left? > [Nothing] > Item done",
        branches=[
            "Accepted? > [No] > Reject item > Item rejected",
            "Invoice due? > [More goods] > Create delivery",
            "Payment due? > [More goods] > Create delivery",
            "What is left? > [Invoices] > Receive payment",
            "What is left? > [Goods] > Create delivery",
        ],
    ),
}


def keep_reference_model(outline: Outline, settings: str, project: Path, name: str) -> str:
    """Stores the model, with those activities that the SQL in `settings` makes. Returns its path from the project."""
    diagram = outline.diagram(lambda activity: f"'{activity}'" in settings)
    return model_files.keep(project, name, bpmn_text(diagram, outline.title).encode())


def with_reference_model(outline: Outline, settings: str, project: Path) -> str:
    """Stores the model that a template's text names, if any. Returns the text, with another name if that was taken."""
    return re.sub(
        rf"(?:(?<=model: )|(?<=file: )){model_files.FOLDER}/(\w+\.bpmn)",
        lambda named: keep_reference_model(outline, settings, project, named[1]),
        settings,
    )
