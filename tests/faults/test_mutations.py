from tests.faults.mutation import run_mutations
from tests.helpers.factories import EXAMPLES_DIRECTORY


def test_mutated_file_does_not_affect_other_resources(tmp_path):
    assert list(run_mutations(EXAMPLES_DIRECTORY, tmp_path, mutation_count=100)) == []
