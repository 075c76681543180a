"""What the parser, the encoder and the models share."""
