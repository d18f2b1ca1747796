"""Front ends, trunks and pretrained encoders. Needs torch."""
