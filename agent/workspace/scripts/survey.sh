# shellcheck shell=sh
# Usage: survey.sh FILTER_SCRIPT USER_FILTERS FOLDER...
# Makes the repository of each folder ready for the steps, and describes it. It runs no filter, and
# writes only in git's own folders. It prints these, each ending with a NUL:
#
#     the commit ID of HEAD
#     its root commits, one on each line and the oldest first, if they are known
#     "true" if core.ignoreCase is
#     a file outside the sandbox that the project's settings name, and that may say what is ignored
#     the content of core.excludesFile
#     the settings that decide how git stores a file: a list, which ends with a further NUL
#     the content of core.attributesFile
#     the content of info/attributes
#     the index, with the size and time that it notes for each file: a list too
#
# Then come four lists for each folder, each ending with a further NUL: the index, HEAD's tree, the
# ignored files of a nested repository, and the files that have a filter.
filter_script=$1 user_filters=$2
shift 2
tab=$(printf '\t')

# Most repositories have few of the settings that matter here, so one process lists their names.
is_set() {
    case $settings in *"$1"*) ;; *) return 1 ;; esac
}

# A relative one starts from .git.
list_includes() {
    git config --local --path --null --get-regexp '^include(if\..*)?\.path$' | tr '\0' '\n' |
        sed -n 'n; s,^\.\./,,; p'
}

print_rules() {
    [ ! -f "$1" ] || head -c 1048576 -- "$1" | tr -d '\0'
    printf '\0'
}

print_ignore_settings() {
    ! is_set core.ignorecase || git config --bool core.ignoreCase
    printf '\0'
    excludes=
    ! is_set core.excludesfile || excludes=$(git config --path core.excludesFile)
    {
        echo "$excludes"
        ! is_set include || list_includes
    } | while read -r file; do
        case $file in /* | ../*) [ -r "$file" ] || echo "$file" ;; esac
    done
    printf '\0'
    print_rules "$excludes"
}

print_storage() {
    git config --null --get-regexp \
        '^(core\.(autocrlf|filemode|symlinks)|filter\..*\.(clean|process)|lfs\.extension\..*)$'
    printf '\0'
    attributes=
    ! is_set core.attributesfile || attributes=$(git config --path core.attributesFile)
    print_rules "$attributes"
    print_rules .git/info/attributes
    git ls-files -z --stage --debug
    printf 'end\0\0' # Each entry's details follow its NUL, so the last needs an item to end it.
}

# Grafts and replace refs are one clone's own, so they do not count. A shallow clone's oldest commits
# are no roots. The walk takes about a second for 100,000 commits, and is given up on a longer one.
print_roots() {
    [ "$(git rev-parse --is-shallow-repository)" = false ] &&
        roots=$(GIT_GRAFT_FILE=/dev/null GIT_NO_REPLACE_OBJECTS=1 \
            timeout 3 git rev-list --max-parents=0 --reverse HEAD --) && echo "$roots"
}

# A step has no key.
turn_signing_off() {
    for name in commit.gpgsign tag.gpgsign tag.forcesignannotated; do
        ! is_set "$name" || git config --replace-all "$name" false
    done
}

# Git LFS uses the objects that the copy has, and leaves a pointer for the others.
keep_lfs_local() {
    git config --replace-all lfs.url "file://$git_folder"
    git config --replace-all lfs.skipDownloadErrors true
    case $(git config lfs.storage) in /* | ..* | '~'*) git config --unset-all lfs.storage ;; esac
    command -v git-lfs >/dev/null && return
    for hook in post-checkout post-commit post-merge pre-push; do # Each would only fail.
        file=$git_folder/hooks/$hook
        if grep -qs "^git lfs $hook" "$file" && [ "$(wc -l <"$file")" -le 3 ]; then rm "$file"; fi
    done
}

# The user's LFS objects may lie outside the project. Without them, a file that a step renames and
# checks out again would become a pointer. The working tree has their content.
restore_lfs_objects() {
    storage=$git_folder/$(git config lfs.storage || echo lfs)
    git grep --cached --text --no-color --no-line-number --no-column -G -e '^oid sha256:' \
        -- ':(attr:filter=lfs)' 2>/dev/null | while IFS= read -r line; do
        file=./${line%:oid sha256:*} id=${line##*:}
        rest=${id#??}
        folder=$storage/objects/${id%"$rest"}/${rest%"${rest#??}"}
        if [ ! -e "$folder/$id" ] && [ -f "$file" ] && [ "$(sha256sum <"$file")" = "$id  -" ]; then
            mkdir -p "$folder" && cp "$file" "$folder/$id"
        fi
    done
}

# Stores the files of the filter $1 as they are, and prints a line for each as filter.sh reads it.
pair_files() {
    grep "^$1 H 100[0-7]* [0-9a-f]* 0$tab" /tmp/entries | cut -d ' ' -f 4- >/tmp/own
    cut -f 2 /tmp/own | grep -Fxvf /tmp/missing | sort >/tmp/paths
    git -c core.looseCompression=0 hash-object -w --no-filters --stdin-paths </tmp/paths >/tmp/ids
    paste /tmp/paths /tmp/ids >/tmp/stored
    sort -t "$tab" -k 2 /tmp/own | join -t "$tab" -1 2 -o 2.2,1.1,0 - /tmp/stored >/tmp/pairs
    {
        join -t "$tab" -1 3 -v 1 -o 1.1,1.2,1.3 /tmp/pairs /tmp/edited | sed 's/^/clean /'
        join -t "$tab" -1 3 -o 1.1,1.2,1.3 /tmp/pairs /tmp/edited | sed 's/^/edited /'
    } | sed "s/ 0$tab/ /; s/$tab/ /"
}

# Copying kept each file's size and time, but not its inode. If git goes by those two alone, it need
# not filter every file to find that it is unchanged.
trust_times() {
    git config --replace-all core.checkStat minimal
    git config --replace-all core.trustCtime false
}

# Puts filter.sh in the place of the filter $1.
wrap_filter() {
    is_defined=$(git config --name-only --get-regexp "^filter\\.$1\\.")
    if [ "$1" = lfs ] && [ -n "$is_defined" ]; then
        keep_lfs_local
        if command -v git-lfs >/dev/null; then
            git config --replace-all filter.lfs.process 'git-lfs filter-process'
            restore_lfs_objects
            trust_times
            return
        fi
    fi
    pair_files "$1" >/tmp/files
    # With no definition, only a file that differs from its blob shows that the user has one.
    [ -n "$is_defined" ] || grep '^clean' /tmp/files | grep -qv '^clean \([0-9a-f]*\) \1 ' || return
    trust_times
    own=$git_folder/nightlog/filters/$1
    mkdir -p "$own"
    cp /tmp/files "$own/files"
    printf %s "$filter_script" >"$own/filter.sh"
    quoted=\'$(printf %s "$own/filter.sh" | sed "s/'/'\\\\''/g; s/%/%%/g")\'
    fallback='false' # What stands for a command that is not set.
    ! git config --get-regexp "^filter\\.$1\\.(clean|smudge)$" >/dev/null || fallback='cat'
    for action in clean smudge; do
        git config "filter.$1.$action" >"$own/$action" || echo "$fallback" >"$own/$action"
        git config --replace-all "filter.$1.$action" "sh $quoted $action %f"
    done
    git config --unset-all "filter.$1.process"
}

wrap_filters() {
    named= # A filter may have no file now, and have some in another commit.
    [ -z "$user_filters" ] ||
        named=$(git grep -oh --no-color --no-line-number --no-column --no-recurse-submodules \
            -G -e 'filter=[^[:space:]]*' -- '*.gitattributes' 2>/dev/null)
    [ -n "$named" ] || [ -s /tmp/filtered ] || return
    git ls-files | git check-attr --stdin filter | sed 's/.*: //' >/tmp/filters
    names=$(echo "$named" | cut -d = -f 2 | sort -u - /tmp/filters |
        grep -vx 'unspecified\|unset\|set' | grep -x '[[:alnum:]._-]*')
    [ -n "$names" ] || return
    git_folder=$(git rev-parse --absolute-git-dir)
    export XDG_CONFIG_HOME=/tmp/user
    mkdir -p "$XDG_CONFIG_HOME/git"
    printf %s "$user_filters" >"$XDG_CONFIG_HOME/git/config"
    git ls-files -s -t | paste -d ' ' /tmp/filters - >/tmp/entries
    # Sizes and times tell which files the user has edited. An index from the future is trusted, so
    # git does not go on to compare contents, which would run the filter.
    cp "$git_folder/index" /tmp/index
    touch -t 203701010000 /tmp/index
    (
        export GIT_INDEX_FILE=/tmp/index
        git -c core.checkStat=minimal -c core.trustCtime=false diff-files --name-status \
            --ignore-submodules
    ) >/tmp/status
    grep '^[DT]' /tmp/status | cut -f 2 >/tmp/missing
    cut -f 2 /tmp/status | sort -u >/tmp/edited
    for name in $names; do wrap_filter "$name"; done
}

list_head() {
    git ls-tree -r -l -z HEAD 2>/dev/null
}

list_filtered() {
    git ls-files -z -- . ':(exclude,attr:!filter)' >/tmp/filtered
}

# These two take longest, so for the top repository, which comes first, they run beside the rest.
list_head >/tmp/head &
list_filtered &
git rev-parse -q --verify 'HEAD^{commit}'
printf '\0'
print_roots 2>/dev/null
printf '\0'
settings=$(git config --list --name-only 2>/dev/null)
print_ignore_settings 2>/dev/null
print_storage 2>/dev/null
wait
for folder; do
    (
        cd "./$folder" && git ls-files -z || exec printf '\0\0\0\0'
        [ -z "$folder" ] || settings=$(git config --list --name-only)
        printf '\0'
        if [ -z "$folder" ]; then cat /tmp/head; else list_head; fi
        printf '\0'
        [ -z "$folder" ] || git ls-files -z --others --ignored --exclude-standard
        printf '\0'
        [ -z "$folder" ] || list_filtered
        [ ! -s /tmp/filtered ] || cat /tmp/filtered
        printf '\0'
        turn_signing_off
        wrap_filters
    ) </dev/null
done
exit 0
