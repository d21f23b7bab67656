# shellcheck shell=sh
# Comes before each script that the agent runs in a fresh copy. The copy may still hold what is
# about to be left out, so its hooks and monitor must not run.
export GIT_ALLOW_PROTOCOL='' GIT_NO_LAZY_FETCH=1 GIT_OPTIONAL_LOCKS=0 GIT_DIR=.git GIT_WORK_TREE=.
export PATH=/usr/local/bin:/usr/bin:/bin LC_ALL=C
git() {
    command git -c core.fsmonitor=false -c core.hooksPath=/dev/null -c core.quotePath=false "$@"
}
