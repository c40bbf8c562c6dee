"""From an image file or a video to a picture, and the lists and packs in which pictures travel."""
