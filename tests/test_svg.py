"""The SVG flame graph, as an XML parser reads it."""

import random
import unittest
import xml.etree.ElementTree as ET
from types import SimpleNamespace

from recording_builder import Trace, recording_of
from support import full_only, scratch, unspool, write
from test_diff import MS, folded, run_of

SVG = "{http://www.w3.org/2000/svg}"
GRAPH_WIDTH = 1180


def image_of(*arguments):
    path = scratch() / "flame.svg"
    unspool(*arguments, "-o", path)
    root = ET.parse(path).getroot()
    boxes = [
        SimpleNamespace(
            tooltip=group.findtext(f"{SVG}title"),
            label=group.findtext(f"{SVG}text"),
            color=bytes.fromhex(rect.get("fill")[1:]),
            **{key: float(rect.get(key)) for key in ("x", "y", "width")},
        )
        for group in root.iter(f"{SVG}g")
        for rect in group.iter(f"{SVG}rect")
    ]
    lines = [text.text for text in root.findall(f"{SVG}text")]
    return SimpleNamespace(root=root, boxes=boxes, lines=lines, size=path.stat().st_size)


class Report(unittest.TestCase):
    def test_boxes_stand_on_their_callers_and_are_as_wide_as_their_shares(self):
        image = image_of("report", folded("main;b;c 25\nmain;a 50\nmain;b 15\nmain 10\n"))
        root = image.boxes[0]
        self.assertEqual(
            {
                box.tooltip: (
                    round(100 * (box.x - root.x) / GRAPH_WIDTH),
                    round(100 * box.width / GRAPH_WIDTH),
                    (root.y - box.y) / 16,
                )
                for box in image.boxes
            },
            {
                "all (100 samples, 100.00%)": (0, 100, 0),
                "main (100 samples, 100.00%)": (0, 100, 1),
                "a (50 samples, 50.00%)": (0, 50, 2),
                "b (40 samples, 40.00%)": (50, 40, 2),
                "c (25 samples, 25.00%)": (50, 25, 3),
            },
        )
        self.assertLess(root.y + 15, float(image.root.get("height")))

    def test_says_its_title_filters_and_unit(self):
        options = "--title", "<night> & day", "--function", "parse"
        self.assertEqual(
            image_of("report", run_of(parse=250, other=9), *options).lines,
            ["<night> & day", "Filtered by: --function parse", "cpu-clock: 250 samples, 250 ms"],
        )

    def test_each_event_has_its_own_graph(self):
        waiting = Trace("g", (30 * MS, 10 * MS), "off-cpu")
        image = image_of("report", recording_of(Trace("f", (MS,) * 3), waiting))
        self.assertEqual(
            image.lines[1:], ["cpu-clock: 3 samples, 3.00 ms", "off-cpu: 40.0 ms blocked"]
        )
        self.assertEqual({round(box.width + 0.5) for box in image.boxes}, {GRAPH_WIDTH})
        self.assertEqual(len({box.y for box in image.boxes}), len(image.boxes))

    def test_names_stay_text(self):
        names = {
            "</text><script>alert(1)</script>": None,
            "]]>&amp\"'<!--": None,
            "a\x1b\x01\n\udcff\udced\udca0\udc80": r"a\x1b\x01\x0a\xff\xed\xa0\x80",
            "\ufffe\uffff日本": "\ufffd\ufffd日本",
        }
        image = image_of("report", recording_of(Trace(";".join(names))))
        self.assertEqual([b.label for b in image.boxes[2:]], [v or k for k, v in names.items()])
        tags = {element.tag.removeprefix(SVG) for element in image.root.iter()}
        self.assertEqual(tags, {"svg", "title", "rect", "text", "g"})

    def test_any_bytes_are_well_formed(self):
        rng = random.Random(1)
        parts = [bytes([i]) for i in range(1, 256)] + ["é日😀".encode(), b"::", b"<", b"("] * 20
        names = [b"".join(rng.choices(parts, k=rng.randrange(1, 900))) for _ in range(60)]
        texts = [n.translate(None, b"@;").decode(errors="surrogateescape") for n in names]
        made = recording_of(*(Trace(f"f{text}") for text in texts), facts=(texts[0],))
        self.assertEqual(len(image_of("report", made).boxes), 2 + len(names))

    def test_labels_fit_their_boxes(self):
        names = "ns::Map<int, std::pair<a, b>>::find(int) const", "x" * 40, "日" * 40
        stacks = "".join(f"{name} 10\n" for name in names) + "zz 69\nnarrow 1\n"
        labels = [box.label for box in image_of("report", folded(stacks)).boxes[1:]]
        self.assertEqual(labels, [None, "Map::find const", "x" * 14 + "…", "zz", "日" * 7 + "…"])

    def test_tiny_callees_do_not_look_like_their_callers_own_time(self):
        stacks = "".join(f"main;f{i} 1\n" for i in range(5000)) + "main;big 3000\nmain 2000\n"
        *_, omitted, big = image_of("report", folded(stacks)).boxes
        self.assertEqual(omitted.tooltip, "calls that are too small or deep to draw (50.00%)")
        self.assertEqual((omitted.y, omitted.width, big.label), (big.y, GRAPH_WIDTH / 2, "big"))
        self.assertAlmostEqual(omitted.x, big.x + big.width, delta=1)

    def test_no_samples(self):
        empty = write("empty.usp", b"UNSPOOL\0\1\0\0\0USPC\0\0\0\0")
        self.assertIn("No samples", image_of("report", empty).lines)

    @full_only
    def test_size_is_bounded(self):
        wide = "".join(";".join([f"f{i}", *["g" * 400] * 12]) + " 1\n" for i in range(3000))
        deep = ";".join(["f"] * 1000) + " 3000\n"
        image = image_of("report", folded(wide * 2 + deep))
        self.assertLess(image.size, 4_000_000)
        self.assertLess(float(image.root.get("height")), 7000)
        self.assertIn("only the outer 400 frames", image.lines[-1])
        self.assertIn("f (3000 samples, 33.33%)", [box.tooltip for box in image.boxes])
        image = image_of("report", folded(wide))
        self.assertLess(image.size, 4_000_000)
        self.assertIn("f7 (1 sample, 0.03%)", [box.tooltip for box in image.boxes])


class Diff(unittest.TestCase):
    def boxes(self, *options):
        pair = run_of(old=100, same=100, slow=100), run_of(same=100, slow=500)
        boxes = image_of("diff", *pair, *options).boxes
        return {name: [b for b in boxes if b.label == name] for name in ("old", "same", "slow")}

    def test_amounts_have_one_scale(self):
        boxes = self.boxes()
        (old,), (same, same_after), (slow, slow_after) = boxes.values()
        self.assertEqual(old.tooltip, "old (100 ms before, 0 ns after, gone)")
        self.assertEqual(slow.tooltip, "slow (100 ms before, 500 ms after, +400.0%)")
        self.assertEqual(same.width, same_after.width)
        self.assertAlmostEqual(slow_after.width / slow.width, 5, delta=0.05)
        redness = [box.color[0] - box.color[2] for box in (old, same, slow)]
        self.assertTrue(redness[0] < -50 and abs(redness[1]) < 15 and redness[2] > 50, redness)

    def test_shares(self):
        same, _ = self.boxes("--shares")["same"]
        self.assertEqual(same.tooltip, "same (33.33% before, 16.67% after, -16.67 points)")
