from contextlib import ExitStack

import workspace_demo

from harness import posix_only


@posix_only
def test_the_demo_ends_with_a_jobs_run_that_a_reviewer_can_read(tmp_path):
    with ExitStack() as stack:
        team, _ = workspace_demo.start(stack, tmp_path)
        with team.http(team.token("reviewer")) as http:
            [sample] = http.get(f"{team.api}/samples").json()
            turn = http.post(f"{team.api}/samples/{sample['sample']}/turn").json()
    assert "unit" in str(turn["case"]["exhibit"]["output"])
