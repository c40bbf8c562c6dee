"""Makes grocery50: 50 of the products in the Grocery Store Dataset, as plain class folders.

    git clone --depth 1 https://github.com/marcusklasson/GroceryStoreDataset
    python grocery50.py GroceryStoreDataset/dataset data/shelf

The photographs and their labels are by Klasson, Zhang and Kjellström (WACV 2019), under the MIT licence.
"""

import argparse
import shutil
from pathlib import Path

PRODUCTS = """
Alpro-Blueberry-Soyghurt Alpro-Fresh-Soy-Milk Alpro-Shelf-Soy-Milk Alpro-Vanilla-Soyghurt Anjou
Arla-Ecological-Medium-Fat-Milk Arla-Ecological-Sour-Cream Arla-Lactose-Medium-Fat-Milk Arla-Medium-Fat-Milk
Arla-Mild-Vanilla-Yoghurt Arla-Natural-Mild-Low-Fat-Yoghurt Arla-Natural-Yoghurt Arla-Sour-Cream
Arla-Standard-Milk Asparagus Aubergine Banana Beef-Tomato Brown-Cap-Mushroom Cabbage Cantaloupe Carrots
Conference Galia-Melon Garant-Ecological-Medium-Fat-Milk Garant-Ecological-Standard-Milk Ginger
Green-Bell-Pepper Honeydew-Melon Kaiser Kiwi Lemon Mango Orange Orange-Bell-Pepper Passion-Fruit Peach Plum
Pomegranate Red-Beet Red-Bell-Pepper Red-Grapefruit Regular-Tomato Valio-Vanilla-Yoghurt Vine-Tomato
Watermelon Yellow-Bell-Pepper Yellow-Onion Yoggi-Strawberry-Yoghurt Yoggi-Vanilla-Yoghurt
"""
IMAGES = {"train": 1614, "val": 191, "test": 1519}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("source", type=Path, help="the folder that holds train, val and test")
    parser.add_argument("to", type=Path, help="a new folder")
    arguments = parser.parse_args()
    if arguments.to.exists():
        parser.error(f"{arguments.to} exists already. Name a new folder.")

    products = set(PRODUCTS.split())
    found = {
        split: [image for image in (arguments.source / split).rglob("*.jpg") if image.parent.name in products]
        for split in IMAGES
    }
    counts = {split: len(images) for split, images in found.items()}
    if counts != IMAGES:
        parser.error(f"Found {counts} images, not {IMAGES}. Name the dataset/ folder of the clone.")
    for split, images in found.items():
        for image in images:
            folder = arguments.to / split / image.parent.name
            folder.mkdir(parents=True, exist_ok=True)
            shutil.copy(image, folder)
    print(f"Wrote {sum(counts.values()):,} images to {arguments.to}.")


if __name__ == "__main__":
    main()
