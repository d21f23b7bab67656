# shellcheck shell=sh
# Usage: change.sh REF
# Prints the commit ID of REF, then the diff from where it and HEAD forked to the working tree.
# Exits 3 if there is no such commit, and 4 if a partial clone lacks what the diff needs.
base=$(git rev-parse -q --verify --end-of-options "$1^{commit}") || exit 3
echo "$base"
fork=$(git merge-base "$base" HEAD) || fork=$base
if git -c diff.autoRefreshIndex=false diff --no-color --no-ext-diff --no-textconv \
    --src-prefix=a/ --dst-prefix=b/ "$fork" -- >/tmp/change; then
    head -c 4200000 /tmp/change
elif git rev-list --objects --missing=print --no-walk "$fork" HEAD 2>/dev/null | grep -q '^?'; then
    exit 4
else
    exit 1
fi
