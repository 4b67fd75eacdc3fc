"""What import-linter has no contract for. Its contracts are in pyproject.toml."""

import graphlib

import grimp


def test_no_files_import_each_other_in_a_circle():
    """Imports inside functions and under TYPE_CHECKING count too."""
    graph = grimp.build_graph("hdattention", "hdattention_book", cache_dir=None)
    imports = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
    assert "hdattention_book.commands" in imports["hdattention.cli"]
    graphlib.TopologicalSorter(imports).prepare()  # its error names the files of a circle
