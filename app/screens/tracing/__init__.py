"""Recording what each action on a screen targeted and changed."""
