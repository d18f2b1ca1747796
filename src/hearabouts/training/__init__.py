"""Recipes, augmentation, the training loop, frozen members and export. All but the recipes need torch."""
