"""The worker process that runs Graphviz. It is a separate process because a failed assertion in Graphviz aborts.

Each line of stdin is a `Topology` as JSON. Each line of stdout is the corresponding `Layout` as JSON.
"""

import faulthandler
import json
import sys
from itertools import batched, pairwise
from typing import Any

lazy import pygraphviz

type Point = tuple[float, float]
# The indexes of the tail node, the head node, and the groups at whose borders the edge starts and ends.
type EdgeKey = tuple[int, int, int, int]
type Topology = tuple[
    tuple[tuple[int, int], ...],  # The group index and height of each node.
    tuple[tuple[int, int], ...],  # The parent index and heading width of each group.
    tuple[EdgeKey, ...],
]

NO_GROUP = -1
NODE_WIDTH, NODE_HEIGHT = 150, 44
MAX_HORIZONTAL_WIDTH = 1050  # For a wider diagram, a top-to-bottom layout is tried too.
MAX_ISOLATED_NODES_PER_ROW = 4  # Nodes without edges are arranged in rows rather than in one tall column.

_TIMEOUT_SECONDS = 60
_POINTS_PER_INCH = 72
_HORIZONTAL_SPACING = frozendict(rankdir="LR", ranksep=0.5, nodesep=0.16)
_VERTICAL_SPACING = frozendict(ranksep=0.38, nodesep=0.2)
# An empty HTML-like label, which reserves space for the heading of a group without using a font.
_HEADING_SPACER = (
    '<<table border="0" cellspacing="0"><tr><td width="{width}" height="12" fixedsize="true"></td></tr></table>>'
)


def _build_graph(topology: Topology, is_horizontal: bool) -> pygraphviz.AGraph:
    """Return `topology` as a Graphviz graph. Node names, cluster name suffixes and edge ids are indexes in it."""
    nodes, groups, edges = topology
    tails = {edge[0] for edge in edges}
    connected_nodes = tails | {edge[1] for edge in edges}

    def add_group_members(subgraph: pygraphviz.AGraph, group_index: int) -> None:
        members = [index for index, (node_group, _) in enumerate(nodes) if node_group == group_index]
        for index in members:
            _, height = nodes[index]
            subgraph.add_node(index, height=height / _POINTS_PER_INCH)
        isolated = [index for index in members if index not in connected_nodes]
        if is_horizontal and (len(isolated) > MAX_ISOLATED_NODES_PER_ROW or len(isolated) == len(nodes)):
            for row in batched(isolated, MAX_ISOLATED_NODES_PER_ROW, strict=False):
                for tail, head in pairwise(row):
                    subgraph.add_edge(tail, head, style="invis")
        # In a horizontal layout, Graphviz stacks clusters from the bottom up.
        for index, (parent_index, heading_width) in sorted(enumerate(groups), reverse=is_horizontal):
            if parent_index == group_index:
                label = _HEADING_SPACER.format(width=heading_width)
                add_group_members(subgraph.add_subgraph(name=f"cluster{index}", label=label, margin=10), index)

    spacing = _HORIZONTAL_SPACING if is_horizontal else _VERTICAL_SPACING
    graph = pygraphviz.AGraph(directed=True, strict=False, compound="true", nslimit=8, **spacing)
    graph.node_attr.update(shape="box", fixedsize="true", label="", width=NODE_WIDTH / _POINTS_PER_INCH)
    graph.edge_attr.update(dir="none")
    add_group_members(graph, NO_GROUP)
    for index, (tail, head, tail_group, head_group) in enumerate(edges):
        clipping = {}
        if tail_group != NO_GROUP:
            clipping["ltail"] = f"cluster{tail_group}"
        if head_group != NO_GROUP:
            clipping["lhead"] = f"cluster{head_group}"
        # A cluster's border occupies the space between two ranks, so an edge that is clipped at one spans two.
        min_length = 2 if clipping else 1
        # A high weight keeps the main path straight. Edges to sink nodes, such as error handlers, branch off it.
        weight = 12 if head in tails or head_group != NO_GROUP else 1
        graph.add_edge(tail, head, id=index, minlen=min_length, weight=weight, **clipping)
    return graph


def _run_graphviz(topology: Topology, is_horizontal: bool) -> dict[str, Any]:
    """Return the fields of the `Layout` of `topology`, in the direction that `is_horizontal` selects."""
    nodes, groups, edges = topology
    output = json.loads(_build_graph(topology, is_horizontal).draw(format="json0", prog="dot"))
    width, height = map(float, output["bb"].split(",")[2:])

    def parse_points(text: str) -> list[Point]:
        """Parse the Graphviz coordinates in `text`, moving the origin from the bottom left to the top left."""
        coordinates = [float(coordinate) for coordinate in text.replace(",", " ").split()]
        return [(x, height - y) for x, y in zip(coordinates[::2], coordinates[1::2], strict=True)]

    objects_by_name = {graph_object["name"]: graph_object for graph_object in output["objects"]}
    routes_by_index = {int(edge["id"]): edge.get("pos", "") for edge in output.get("edges", ()) if "id" in edge}
    return {
        "is_horizontal": is_horizontal,
        "width": width,
        "height": height,
        "node_centers": [parse_points(objects_by_name[str(index)]["pos"])[0] for index in range(len(nodes))],
        "node_heights": [node_height for _, node_height in nodes],
        "group_bounds": [parse_points(objects_by_name[f"cluster{index}"]["bb"]) for index in range(len(groups))],
        "edge_routes": [parse_points(routes_by_index[index]) for index in range(len(edges))],
    }


def compute_layout(topology: Topology) -> dict[str, Any]:
    """Return the horizontal layout of `topology`, unless it is too wide and the vertical layout is narrower."""
    horizontal_layout = _run_graphviz(topology, is_horizontal=True)
    if horizontal_layout["width"] > MAX_HORIZONTAL_WIDTH:
        vertical_layout = _run_graphviz(topology, is_horizontal=False)
        if vertical_layout["width"] < horizontal_layout["width"]:
            return vertical_layout
    return horizontal_layout


def main() -> None:
    for line in sys.stdin:
        faulthandler.dump_traceback_later(_TIMEOUT_SECONDS, exit=True)
        print(json.dumps(compute_layout(json.loads(line))), flush=True)
        faulthandler.cancel_dump_traceback_later()


if __name__ == "__main__":
    main()
