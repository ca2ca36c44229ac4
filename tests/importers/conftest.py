import pytest

from programs import invoke, recorded


@pytest.fixture
def imported(home):
    def run(*transcripts):
        for transcript in transcripts:
            transcript.save()
        assert invoke("import").exit_code == 0
        return recorded(home)

    return run
