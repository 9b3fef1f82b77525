"""The XML of SOAP-RFC's requests and replies."""

import re
from collections.abc import Callable

from lxml import etree

from tracemill.sources.sap.calls import AbapError, Parameters

_ENVELOPE = "http://schemas.xmlsoap.org/soap/envelope/"
_FUNCTIONS = "urn:sap-com:document:sap:rfc:functions"

# SAP's text can hold control characters, which XML refuses or, for a carriage return, changes.
# They pass the parser as the 32 code points that Unicode keeps for such use.
_STAND_INS = 0xFDD0
_CONTROL = re.compile(
    rb"&#0*([12]?\d|3[01]);|&#x0*(1?[\da-fA-F]);|[\0-\x08\x0b\x0c\x0e-\x1f]|\r(?=[^<>]{0,9999}</(?:WA|LINE)>)"
)
_CONTROLS_BACK = {_STAND_INS + code: code for code in range(32)}


def request(function: str, parameters: Parameters) -> bytes:
    envelope = etree.Element(f"{{{_ENVELOPE}}}Envelope", nsmap={"soap": _ENVELOPE, "rfc": _FUNCTIONS})
    call = etree.SubElement(etree.SubElement(envelope, f"{{{_ENVELOPE}}}Body"), f"{{{_FUNCTIONS}}}{function}")
    _fill(call, parameters)
    return etree.tostring(envelope, encoding="utf-8")


def _fill(parent: etree._Element, values: Parameters) -> None:
    for name, value in values.items():
        element = etree.SubElement(parent, name)
        if isinstance(value, list):
            for row in value:
                _fill(etree.SubElement(element, "item"), row)
        else:
            element.text = str(value)


def reply(function: str, body: bytes) -> Parameters | None:
    """None if `body` is no reply to `function`. A fault is raised."""
    root = None if b"\r" in body else _parsed(body)
    has_stand_ins = root is None
    if root is None and (root := _parsed(_CONTROL.sub(_stand_in, body))) is None:
        return None
    if (fault := root.find("{*}Body/{*}Fault")) is not None:
        name, text = fault.findtext(".//{*}Name"), fault.findtext(".//{*}Text") or fault.findtext("{*}faultstring")
        raise AbapError(name or "", text or "")
    if (answer := root.find(f"{{*}}Body/{{*}}{function}.Response")) is None:
        return None
    restored: Callable[[str], str] = (lambda text: text.translate(_CONTROLS_BACK)) if has_stand_ins else str
    return {
        part.tag: [{cell.tag: restored(cell.text or "") for cell in row} for row in part]
        if len(part)
        else (part.text or "").strip()
        for part in answer
    }


def _parsed(body: bytes) -> etree._Element | None:
    try:
        root = etree.fromstring(body, etree.XMLParser(resolve_entities=False, remove_comments=True, remove_pis=True))
    except etree.XMLSyntaxError:
        return None
    # SOAP forbids a DTD, and an entity of one would cut a row short.
    return None if root.getroottree().docinfo.internalDTD is not None else root


def _stand_in(control: re.Match[bytes]) -> bytes:
    code = int(control[1]) if control[1] else int(control[2], 16) if control[2] else control[0][0]
    return b"&#%d;" % (_STAND_INS + code)
