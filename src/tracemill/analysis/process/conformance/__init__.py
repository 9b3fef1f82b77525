"""How the cases of a log compare with its model: who conforms, the deviations, and the model as a picture."""
