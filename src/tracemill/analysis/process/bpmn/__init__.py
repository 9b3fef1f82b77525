"""Makes process models into diagrams and BPMN files: few gateways, a layout, and the XML."""
