"""Fuzzes the reader of reproducers, and all that uses what it read, through the real program.

TWINSTEP_DAMAGED_FILES says how many files of each kind; `./dev bench fuzz-files` sets it.
"""

import contextlib
import json
import os
import random
import shutil
import subprocess
import unittest

from driver import PLANTED, SANITIZED, SOURCE, TWINSTEP, ProgramTest

try:
    import h5py
except ImportError:
    h5py = None

COUNT = int(os.environ.get("TWINSTEP_DAMAGED_FILES", 100))
ORIGINALS = sorted((SOURCE / "corpus" / "regressions").glob("*.h5"))
TWO_STEPS = SOURCE / "corpus" / "regressions" / "v1-adamw-update.h5"
ODD_VALUES = [-1, 0, 1, 2, 7, 2**31, -(2**63), 1e300, "nan", "", "x", None, True, [], {}]


def places_in(document):
    """Each container, with each of its keys."""
    keys = list(document) if isinstance(document, dict) else range(len(document))
    for key in keys:
        yield document, key
        if isinstance(document[key], dict | list):
            yield from places_in(document[key])


def damage_document(document, draw):
    places = list(places_in(document))
    holder, key = draw.choice(places)
    alike = [other[name] for other, name in places if name == key]
    match draw.randrange(4):
        case 0:
            del holder[key]
        case 1:
            holder[key] = draw.choice(ODD_VALUES)
        case _:
            holder[key] = json.loads(json.dumps(draw.choice(alike)))


class DamagedFilesTest(ProgramTest):
    def survives(self, seed, *words):
        """Gives the exit code. It may be any verdict, but no signal and no failure of twinstep."""
        result = subprocess.run(
            [TWINSTEP, *words, "damaged.h5", "--module", PLANTED, "--device", "emulator"],
            cwd=self.folder,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=60,
        )
        with self.subTest(seed=seed):
            self.assertIn(result.returncode, (0, 1, 2, 4), result.stdout + result.stderr)
        return result.returncode

    @contextlib.contextmanager
    def edited(self, original, name):
        """Gives one of the documents of a copy, and writes it back."""
        shutil.copy(original, self.folder / "damaged.h5")
        with h5py.File(self.folder / "damaged.h5", "r+") as file:
            document = json.loads(file[name][0])
            yield document
            del file[name]
            file[name] = json.dumps(document)

    def test_changed_bytes(self):
        codes = set()
        for seed in range(COUNT):
            draw = random.Random(seed)
            content = bytearray(draw.choice(ORIGINALS).read_bytes())
            # The heap of strings is the one part that no checksum covers.
            heap = content.index(b"GCOL")
            # HDF5 trusts the sizes there and overruns, which a child contains and ASan reports.
            where = range(heap, heap + 400) if seed % 2 and not SANITIZED else range(len(content))
            for place in draw.sample(where, draw.randint(1, 3)):
                content[place] = draw.choice([0, 255, draw.randrange(256)])
            (self.folder / "damaged.h5").write_bytes(content)
            codes.add(self.survives(seed, "show"))
        self.assertEqual(codes, {0, 2})

    @unittest.skipUnless(h5py, "h5py is not installed")
    def test_changed_documents(self):
        codes = set()
        for seed in range(COUNT):
            draw = random.Random(seed)
            original = draw.choice(ORIGINALS)
            name = draw.choice(["graph", "graph", "graph", "calls", "choices", "finding"])
            with self.edited(original, name) as document:
                damage_document(document, draw)
            shown = self.survives(seed, "show")
            codes.add(self.survives(seed, "replay", "--shrink") if shown == 0 else shown)
        self.assertLessEqual({1, 2}, codes)

    @unittest.skipUnless(h5py, "h5py is not installed")
    def test_a_size_without_its_choice_is_refused(self):
        with self.edited(TWO_STEPS, "graph") as graph:
            graph["choices"][0]["name"] = "other"
        self.refused("show", "damaged.h5", saying=["a size 'N' that is none of its choices"])

    @unittest.skipUnless(h5py, "h5py is not installed")
    def test_an_option_without_a_simplest_value_is_refused(self):
        with self.edited(TWO_STEPS, "choices") as choices:
            next(each for each in choices if each["name"] == "dtype")["simplest"] = "nan"
        self.refused("show", "damaged.h5", saying=["'dtype' is outside its domain"])

    @unittest.skipUnless(h5py, "h5py is not installed")
    def test_a_case_that_lacks_a_choice_is_still_shrunk(self):
        for name in ("steps", "seed.batches"):
            with self.edited(TWO_STEPS, "choices") as choices:
                choices[:] = [each for each in choices if each["name"] != name]
            self.assertEqual(self.survives(name, "replay", "--shrink"), 1)
