"""What blinding must preserve: objectives, their default models, and routes to the outputs."""
