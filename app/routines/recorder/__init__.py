"""Recording a routine from the user's demonstration."""
