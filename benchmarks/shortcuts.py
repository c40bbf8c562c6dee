"""How often the audit names a planted shortcut, and how often it raises a false alarm, on drawn images.

python benchmarks/shortcuts.py [DRAWS]
"""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from tests.data.test_shortcuts import PLANTED, shortcuts_of

if __name__ == "__main__":
    seeds = range(1000, 1000 + int(sys.argv[1] if sys.argv[1:] else 100))
    for cue in PLANTED:
        found = [shortcuts_of(seed, cue) for seed in seeds]
        named, more = sum(cue in cues for cues in found), sum(bool(cues - {cue}) for cues in found)
        print(f"{cue}: named in {named} of {len(seeds)} draws; another cue is named in {more}")
    for fills, what in ((False, "products on a ground"), (True, "products that fill the picture")):
        alarms = sum(bool(shortcuts_of(seed, fills=fills)) for seed in seeds)
        print(f"none, {what}: an alarm in {alarms} of {len(seeds)} draws")
