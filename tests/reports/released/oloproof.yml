# Gates each pull request, and compares it with the default branch's last passing run.
# It needs the secret OLOPROOF_PROJECT_KEY (what `oloproof key` prints).
name: "Oloproof"

on:
  pull_request:
  push:
    branches: ["main", "master"]
  workflow_dispatch:

permissions:
  contents: read
  actions: read

jobs:
  gate:
    name: "Oloproof"
    runs-on: ubuntu-latest
    timeout-minutes: 60
    defaults:
      run:
        shell: bash
        working-directory: "."
    env:
      OLOPROOF_PROJECT_KEY: ${{ secrets.OLOPROOF_PROJECT_KEY }}
      # Add the keys that your system and judges need here, each from a secret.
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false

      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"

      - name: Check the secret
        run: |
          if [ -z "$OLOPROOF_PROJECT_KEY" ]; then
            echo "::error::Set the secret OLOPROOF_PROJECT_KEY. A pull request from a fork gets no secrets."
            exit 2
          fi
          mkdir -p "$RUNNER_TEMP/results" "$RUNNER_TEMP/baseline"

      # The package of this name on PyPI is another project.
      - name: Install Oloproof
        working-directory: .
        env:
          SOURCE: "${{ vars.OLOPROOF_SOURCE }}"
        run: |
          case "$SOURCE" in
            git+* | ./* | /*) python -m pip install "$SOURCE" ;;
            *)
              echo "::error::Set the variable OLOPROOF_SOURCE to git+https://HOST/PATH@COMMIT or to ./PATH."
              exit 2
              ;;
          esac

      - name: Install the project's requirements
        run: if [ -f requirements.txt ]; then python -m pip install -r requirements.txt; fi

      # Without a run rule, `oloproof run` would decide nothing and exit 0.
      - name: Check the policy
        id: policy
        run: |
          python -P - >> "$GITHUB_OUTPUT" <<'END'
          import sys
          from pathlib import Path
          from oloproof.config.policy import Policy
          from oloproof.errors import ConfigError
          try:
              policy = Policy.chosen(None, Path.cwd(), compares=False, needed=True)
          except ConfigError as error:
              print(f"::error::This job needs a release.yaml with a run rule. {error}", file=sys.stderr)
              sys.exit(2)
          print("comparison=" + ("decides" if policy.value.comparison_rules else "informs"))
          END

      - name: Fetch the baseline
        id: baseline
        if: github.event_name == 'pull_request'
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
          BRANCH: ${{ github.event.repository.default_branch }}
          WORKFLOW: "oloproof.yml"
          COMPARISON: ${{ steps.policy.outputs.comparison }}
        run: |
          # A fork's branch may have the same name, so a pull request's run is never the baseline.
          id=$(gh run list --workflow "$WORKFLOW" --branch "$BRANCH" --status success --limit 100 \
            --json databaseId,event \
            --jq 'map(select(.event == "push" or .event == "workflow_dispatch"))[0].databaseId // empty')
          if [ -z "$id" ]; then
            echo "::warning::Nothing was compared: this workflow has not yet passed on $BRANCH."
            printf '**Nothing was compared:** there is no baseline yet.\n\n' >> "$GITHUB_STEP_SUMMARY"
            exit 0
          fi
          if ! gh run download "$id" --name baseline --dir "$RUNNER_TEMP/baseline" ||
            ! imported=$(oloproof import "$RUNNER_TEMP/baseline/run.jsonl.gz"); then
            if [ "$COMPARISON" = informs ]; then
              echo "::warning::Nothing was compared: the baseline cannot be fetched."
              printf '**Nothing was compared:** the baseline cannot be fetched.\n\n' >> "$GITHUB_STEP_SUMMARY"
              exit 0
            fi
            echo "::error::The baseline cannot be fetched. If it has expired, run this workflow on $BRANCH."
            exit 2
          fi
          echo "run=${imported##* }" >> "$GITHUB_OUTPUT"

      - name: Run and gate
        id: gate
        run: oloproof run --summary markdown --junit "$RUNNER_TEMP/results/gate.xml" | tee -a "$GITHUB_STEP_SUMMARY"

      # With --shared-cases, a pull request may add or edit cases. Remove it to refuse that.
      - name: Compare with the baseline
        if: ${{ !cancelled() && steps.baseline.outputs.run != '' }}
        env:
          BASELINE: ${{ steps.baseline.outputs.run }}
          COMPARISON: ${{ steps.policy.outputs.comparison }}
        run: |
          code=0
          oloproof compare latest "$BASELINE" --shared-cases --summary markdown \
            --junit "$RUNNER_TEMP/results/comparison.xml" | tee -a "$GITHUB_STEP_SUMMARY" || code=$?
          if [ "$code" != 2 ]; then
            oloproof report latest "$BASELINE" --shared-cases --html "$RUNNER_TEMP/results/comparison.html"
            exit "$code"
          fi
          why="the runs cannot be compared, and the log says why."
          if [ "$COMPARISON" = informs ]; then
            why="$why The policy has no comparison rule, so this blocks nothing."
            echo "::warning::Nothing was compared: $why"
            code=0
          else
            why="$why If this pull request changes an evaluator, no baseline has it before the merge."
            why="$why Make that change in a pull request of its own, which also takes the comparison"
            why="$why rules out of release.yaml, and put them back in the next."
            echo "::error::Nothing was compared: $why"
          fi
          printf '\n**Nothing was compared:** %s\n' "$why" >> "$GITHUB_STEP_SUMMARY"
          exit "$code"

      # Neither the report nor the export holds the content of any case.
      - name: Report and export
        if: ${{ !cancelled() && steps.gate.outcome != 'skipped' }}
        run: |
          # A run that never started wrote no result, and `latest` would then be the baseline.
          if [ -f "$RUNNER_TEMP/results/gate.xml" ]; then
            oloproof report latest --html "$RUNNER_TEMP/results/report.html"
            oloproof export latest --output "$RUNNER_TEMP/results/run.jsonl.gz"
          fi

      - name: Keep the results
        if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: ${{ github.event_name == 'pull_request' && 'results' || 'baseline' }}
          path: ${{ runner.temp }}/results
          if-no-files-found: ignore
          overwrite: true
