import random
from itertools import combinations

import pytest

LAYOUT_SCRIPT = """([sizes, pairs]) => {
  const boxes = sizes.map(([width, height]) => ({ width, height }));
  const wires = pairs.map(([a, b]) => ({ from: boxes[a], to: boxes[b], fromY: 10, toY: 10, length: 1 }));
  adfdocsBrowser.layOut(boxes, wires);
  return [boxes, wires.map((wire) => wire.points)];
}"""


@pytest.fixture
def compute_layout(edge_case_user):
    edge_case_user.open_explorer("")
    return lambda sizes, pairs: edge_case_user.page.evaluate(LAYOUT_SCRIPT, [sizes, pairs])


def contains_point(box, x, y):
    return box["x"] < x < box["x"] + box["width"] and box["y"] <= y <= box["y"] + box["height"]


def test_layout_has_no_overlap_and_edges_touch_their_boxes(compute_layout):
    for seed in range(40):
        generator = random.Random(seed)
        sizes = [(generator.randint(60, 200), generator.randint(20, 120)) for _ in range(generator.randint(1, 30))]
        pairs = [generator.choices(range(len(sizes)), k=2) for _ in range(generator.randint(0, 45))]
        boxes, edges = compute_layout(sizes, pairs)
        for a, b in combinations(boxes, 2):
            assert a["layer"] != b["layer"] or a["y"] + a["height"] < b["y"] or b["y"] + b["height"] < a["y"]
        for pair, points in zip(pairs, edges, strict=True):
            for box, (x, y) in zip([boxes[item] for item in pair], (points[0], points[-1]), strict=True):
                assert x in (box["x"], box["x"] + box["width"])
                assert box["y"] < y <= box["y"] + 10
            assert not any(contains_point(box, x + 1, y) for x, y in points[2:-2:2] for box in boxes)


def test_a_shuffled_ladder_is_drawn_without_crossings(compute_layout):
    # Two rows joined in a zigzag, which only one order and its mirror image can draw flat.
    for seed in range(10):
        names = random.Random(seed).sample(range(10), 10)
        pairs = [
            (names[index], names[index + side]) for index in range(0, 10, 2) for side in (-1, 1) if index + side > 0
        ]
        _, edges = compute_layout([(100, 30)] * 10, pairs)
        assert not any((a[0][1] - b[0][1]) * (a[-1][1] - b[-1][1]) < 0 for a, b in combinations(edges, 2)), seed
