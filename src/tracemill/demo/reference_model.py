"""How purchasing is meant to run at the demo's company, where an item has one delivery and one invoice."""

from tracemill.analysis.process.bpmn.outline import Outline

PURCHASING = Outline(
    "Purchase-to-pay",
    lanes={
        "Requester": ["Create requisition"],
        "Purchasing": ["Create order", "Release order", "Change quantity", "Delete item"],
        "Warehouse": ["Receive goods"],
        "Accounts payable": ["Post invoice", "Clear invoice"],
    },
    main_path="Need arises > Create requisition > Create order > Release order > Other quantity? > [Yes] > "
    "Change quantity > Still needed? > [Yes] > Receive goods > Post invoice > Clear invoice > Item paid",
    branches=["Other quantity? > [No] > Still needed?", "Still needed? > [No] > Delete item > Item deleted"],
)
