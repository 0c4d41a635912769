# A GitHub Actions workflow that keeps the plan of each pull request in one comment. Copy it to .github/workflows/, and set
#   the variable TRUEUP_PACKAGE      to the URL of trueup's tarball,
#   the secret KUBECONFIG_FOR_PLANS  to a kubeconfig with the context of the environment `prod`.
#
# A dry run is authorised as a write, so that kubeconfig can change the app, and whoever can push a branch can use it.
# Keep the secret in the GitHub environment `plans`, and give that environment required reviewers.
#
# Nothing from the pull request or the plan is put into a script. Such text travels only in variables and files.
name: Plan

on: pull_request

permissions: {}

concurrency:
  group: plan-${{ github.event.pull_request.number }}
  cancel-in-progress: true

jobs:
  # This job runs the branch's sources, which may be code, so it gets no token that can write.
  plan:
    # A fork gets no secrets.
    if: github.event.pull_request.head.repo.full_name == github.repository
    runs-on: ubuntu-latest
    timeout-minutes: 10
    environment: plans
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-node@v6
        with:
          node-version: 26
      # Also install what your sources need, such as helm, sops, or the packages of a TypeScript source.
      - name: Install trueup
        run: npm install --global "$TRUEUP_PACKAGE"
        env:
          TRUEUP_PACKAGE: ${{ vars.TRUEUP_PACKAGE }}
      - name: Plan
        run: |
          export KUBECONFIG="$RUNNER_TEMP/kubeconfig"
          (umask 077 && printenv KUBECONFIG_TEXT > "$KUBECONFIG")
          unset KUBECONFIG_TEXT
          # 1 means that there are changes. 2 is an error, which fails the job and is commented too.
          trueup diff -e prod -o markdown > "$RUNNER_TEMP/plan.md" || test $? = 1
        env:
          KUBECONFIG_TEXT: ${{ secrets.KUBECONFIG_FOR_PLANS }}
      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() }}
        with:
          name: plan
          path: ${{ runner.temp }}/plan.md
          retention-days: 1

  # This job can write, so it checks nothing out.
  comment:
    needs: plan
    if: ${{ !cancelled() && needs.plan.result != 'skipped' }}
    runs-on: ubuntu-latest
    timeout-minutes: 5
    permissions:
      pull-requests: write
    steps:
      - uses: actions/download-artifact@v8
        with:
          name: plan
      - name: Comment
        shell: bash
        run: |
          { echo "$MARKER"; cat plan.md; } > comment.md
          ours='.[] | select(.user.login == "github-actions[bot]" and (.body | startswith(env.MARKER))) | .id'
          id=$(gh api --paginate "repos/$GH_REPO/issues/$NUMBER/comments" --jq "$ours" | tail -n 1)
          if [ -n "$id" ]; then
            gh api --silent --method PATCH "repos/$GH_REPO/issues/comments/$id" --field body=@comment.md
          else
            gh api --silent --method POST "repos/$GH_REPO/issues/$NUMBER/comments" --field body=@comment.md
          fi
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
          NUMBER: ${{ github.event.pull_request.number }}
          MARKER: '<!-- trueup plan prod -->'
