# Gates each pull request, and compares it with the default branch's last passing run.
# It needs the secret OLOPROOF_PROJECT_KEY (what `oloproof key` prints), for Actions and Dependabot.
name: __NAME__

on:
  pull_request:
  merge_group:
  push:
    branches: __BRANCHES__
  workflow_dispatch:

permissions:
  contents: read
  actions: read

jobs:
  gate:
    name: __NAME__
    runs-on: ubuntu-latest
    timeout-minutes: 60
    defaults:
      run:
        shell: bash
        working-directory: __FOLDER__
    env:
      POLICY: __POLICY__
      ON_DEFAULT_BRANCH: >-
        ${{ contains(fromJSON('["push", "workflow_dispatch"]'), github.event_name)
        && github.ref == format('refs/heads/{0}', github.event.repository.default_branch) }}
      OLOPROOF_PROJECT_KEY: ${{ secrets.OLOPROOF_PROJECT_KEY }}
      # Add the keys that your system and judges need here, each from a secret.
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
          fetch-depth: 2

      - uses: actions/setup-python@v7
        with:
          python-version: "3.12"

      # The store lies outside the checkout, so that no commit can put anything into it.
      - name: Prepare
        run: |
          if [ -z "$OLOPROOF_PROJECT_KEY" ] && [ "$ON_DEFAULT_BRANCH" = true ]; then
            echo "::error::Set the secret OLOPROOF_PROJECT_KEY to what 'oloproof key' prints."
            exit 2
          fi
          mkdir -p "$RUNNER_TEMP/results" "$RUNNER_TEMP/baseline"
          echo "OLOPROOF_HOME=$RUNNER_TEMP/store" >> "$GITHUB_ENV"

      # The package of this name on PyPI is another project.
      - name: Install Oloproof
        working-directory: .
        env:
          SOURCE: __SOURCE__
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

      # With the default branch's store, a run pays only for what has changed. The store holds the
      # content of cases, and anyone's pull request can read a public repository's caches.
      - name: Restore the store
        if: github.event.repository.private && env.OLOPROOF_PROJECT_KEY != ''
        uses: actions/cache/restore@v6
        with:
          path: ${{ runner.temp }}/store
          key: __CACHE_KEY__
          restore-keys: __CACHE_PREFIX__

      # A comparison that cannot be made fails the job, unless the policy has only run rules.
      - name: Check the policy
        id: policy
        run: |
          python -P - >> "$GITHUB_OUTPUT" <<'END'
          import os, yaml
          try:
              with open(os.environ["POLICY"], "rb") as file:
                  kinds = {rule.get("kind") for rule in yaml.safe_load(file)["rules"]}
          except Exception:
              kinds = {"unknown"}  # `oloproof run` says what is wrong with the file
          only_run_rules = kinds <= {None, "interval_threshold", "observed_count"}
          print("comparison=" + ("informs" if only_run_rules else "decides"))
          END

      - name: Fetch the baseline
        id: baseline
        if: env.ON_DEFAULT_BRANCH != 'true'
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
          BRANCH: ${{ github.event.repository.default_branch }}
          WORKFLOW: __FILE__
          COMPARISON: ${{ steps.policy.outputs.comparison }}
        run: |
          give_up() {
            printf '**Nothing was compared:** %s\n\n' "$1" >> "$GITHUB_STEP_SUMMARY"
            if [ "$COMPARISON" = informs ]; then echo "::warning::Nothing was compared: $1"; exit 0; fi
            echo "::error::Nothing was compared: $1"
            exit 2
          }
          # A fork's branch may have the same name, so a pull request's run is never the baseline.
          newest() {
            for event in push workflow_dispatch; do
              gh run list --workflow "$WORKFLOW" --branch "$BRANCH" --event "$event" --status "$1" \
                --limit 1 --json databaseId --jq '.[].databaseId' || exit
            done | sort -n | tail -n 1
          }
          if git rev-parse --quiet --verify HEAD^ >/dev/null 2>&1 &&
            [ -z "$(git ls-tree --full-tree HEAD^ -- ".github/workflows/$WORKFLOW")" ]; then
            COMPARISON=informs give_up "this change adds the workflow, so there is no baseline yet."
          fi
          if [ -z "$OLOPROOF_PROJECT_KEY" ]; then
            give_up "there is no OLOPROOF_PROJECT_KEY. Dependabot needs it as a secret of its own, and a fork gets none."
          fi
          id=$(newest success) || give_up "GitHub did not list the runs."
          if [ -z "$id" ]; then id=$(newest failure) || give_up "GitHub did not list the runs."; fi
          if [ -z "$id" ] || ! gh run download "$id" --name baseline --dir "$RUNNER_TEMP/baseline" ||
            ! imported=$(oloproof import "$RUNNER_TEMP/baseline/run.jsonl.gz"); then
            give_up "the baseline is missing or has expired. Start this workflow on $BRANCH."
          fi
          echo "run=${imported##* }" >> "$GITHUB_OUTPUT"

      # The store holds older runs, so later steps name this one by its id, and never as `latest`.
      - name: Run and gate
        id: gate
        if: ${{ !cancelled() && steps.policy.outcome == 'success' }}
        run: |
          newest() {
            oloproof runs --limit 1 --json |
              python -P -c 'import json, sys; print(*(run["run_id"] for run in json.load(sys.stdin)))'
          }
          before=$(newest)
          code=0
          oloproof run --policy "$POLICY" --summary markdown --junit "$RUNNER_TEMP/results/gate.xml" |
            tee -a "$GITHUB_STEP_SUMMARY" || code=$?
          after=$(newest)
          if [ "$after" != "$before" ]; then echo "run=$after" >> "$GITHUB_OUTPUT"; fi
          exit "$code"

      # With --shared-cases, a pull request may add or edit cases. Remove it to refuse that.
      # With --yes, a judge that the pull request has changed also judges the baseline's outputs.
      - name: Compare with the baseline
        if: ${{ !cancelled() && steps.gate.outputs.run != '' && steps.baseline.outputs.run != '' }}
        env:
          RUN: ${{ steps.gate.outputs.run }}
          BASELINE: ${{ steps.baseline.outputs.run }}
          COMPARISON: ${{ steps.policy.outputs.comparison }}
        run: |
          code=0
          oloproof compare "$RUN" "$BASELINE" --policy "$POLICY" --shared-cases --yes --summary markdown \
            --junit "$RUNNER_TEMP/results/comparison.xml" | tee -a "$GITHUB_STEP_SUMMARY" || code=$?
          if [ "$code" != 2 ]; then
            oloproof report "$RUN" "$BASELINE" --shared-cases --html "$RUNNER_TEMP/results/comparison.html" ||
              echo "::warning::The comparison has no HTML report."
            exit "$code"
          fi
          why="the runs cannot be compared, and the log says why."
          if [ "$COMPARISON" = informs ]; then
            why="$why The policy has no comparison rule, so this blocks nothing."
            echo "::warning::Nothing was compared: $why"
            code=0
          else
            why="$why A changed evaluator needs the baseline's outputs, which only a private repository keeps."
            why="$why Without them, make that change in a pull request of its own, which also takes the"
            why="$why comparison rules out of $POLICY, and put them back in the next."
            echo "::error::Nothing was compared: $why"
          fi
          printf '\n**Nothing was compared:** %s\n' "$why" >> "$GITHUB_STEP_SUMMARY"
          exit "$code"

      # Neither the report nor the export holds the content of any case.
      - name: Report and export
        if: ${{ !cancelled() && steps.gate.outputs.run != '' }}
        env:
          RUN: ${{ steps.gate.outputs.run }}
        run: |
          oloproof export "$RUN" --output "$RUNNER_TEMP/results/run.jsonl.gz"
          oloproof report "$RUN" --html "$RUNNER_TEMP/results/report.html"

      # GitHub lets a job be started again for 30 days, and it must then meet its earlier results.
      - name: Prune the store
        if: >-
          ${{ !cancelled() && github.event.repository.private && env.ON_DEFAULT_BRANCH == 'true'
          && steps.gate.outputs.run != '' }}
        run: oloproof prune --keep 10 --older-than 31d --yes || echo "::warning::The store was not pruned."

      # A failed run is saved too, so that starting the job again does not draw its failures afresh.
      # GitHub never shows the default branch a cache that a pull request has saved.
      - name: Save the store
        if: >-
          ${{ !cancelled() && github.event.repository.private && env.ON_DEFAULT_BRANCH == 'true'
          && steps.gate.outputs.run != '' }}
        uses: actions/cache/save@v6
        with:
          path: ${{ runner.temp }}/store
          key: __CACHE_KEY__

      - name: Keep the results
        if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v7
        with:
          name: ${{ env.ON_DEFAULT_BRANCH == 'true' && 'baseline' || 'results' }}
          path: ${{ runner.temp }}/results
          if-no-files-found: ignore
          overwrite: true
