"""What imports what."""

import subprocess
import sys
from graphlib import TopologicalSorter

import grimp


def test_no_files_import_each_other_in_a_circle():
    """The graph includes imports inside functions and under TYPE_CHECKING. A circle raises an error that lists it."""
    graph = grimp.build_graph("peakmeans", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    order = list(TopologicalSorter(imports).static_order())
    assert order.index("peakmeans.errors") < order.index("peakmeans.estimators.base")


def test_importing_the_package_loads_none_of_its_parts():
    code = "import sys, peakmeans; print([name for name in sys.modules if name.startswith(('peakmeans.', 'numpy'))])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
