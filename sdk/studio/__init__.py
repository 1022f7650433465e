"""`studio`: from `live`'s picture, a descent on VGG features and the painting's own patches, in turn."""
