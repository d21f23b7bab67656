# shellcheck shell=sh
# Usage: filter.sh clean|smudge PATH
# Git runs this in a step in place of a filter, whose program or key the sandbox may lack.
# Beside this script are:
#
#     clean, smudge   the filter's own commands
#     files           a line for each of its files when the run began: "clean" or "edited", the
#                     object ID of its content, the one in the index, and its path
#     plain           the IDs of contents that went into git unfiltered
action=$1 path=$2 own=${0%/*}
scratch=$(mktemp -d) || exit
trap 'rm -rf "$scratch"' EXIT
cat >"$scratch/in"
id=$(git hash-object --no-filters "$scratch/in")

# Prints the other form of the input, if that is known from a file in the state $1. Several
# files may share a blob, and the line for this path outranks theirs.
recall() {
    grep " $id " "$own/files" | {
        other=
        while read -r state content blob name; do
            if [ "$action" = clean ]; then from=$content to=$blob; else from=$blob to=$content; fi
            [ "$from" = "$id" ] || continue
            [ "$name" != "$path" ] || other=
            [ "$state" != "$1" ] || other=$to
            [ "$name" != "$path" ] || break
        done
        [ -n "$other" ] && git cat-file blob "$other" 2>/dev/null
    }
}

# Without its key, many a filter hands back its input and reports success.
run_filter() {
    command=$(sed "s/%f/\"\$1\"/g" "$own/$action")
    sh -c "${command:-cat}" sh "$path" <"$scratch/in" >"$scratch/out" 2>/dev/null || return
    if cmp -s "$scratch/in" "$scratch/out"; then
        if [ "$action" = clean ]; then
            echo "$id" >>"$own/plain"
        elif [ "${command:-cat}" != cat ]; then
            filter_works || return
        fi
    fi
    cat "$scratch/out"
}

# Whether smudging turns the blob of a known file into its content.
filter_works() {
    grep '^clean' "$own/files" | grep -v '^clean \([0-9a-f]*\) \1 ' | {
        read -r _ content blob name || return 0
        [ "$content" = "$(git cat-file blob "$blob" | sh -c "$command" sh "$name" 2>/dev/null |
            git hash-object --no-filters --stdin)" ]
    }
}

# The agent leaves the files that are marked here out of the patch.
mark_unfiltered() {
    file=$(pwd -P)/$path
    mark=${own%%/.git/*}/.git/nightlog/unfiltered/${file#/workspace/}
    mkdir -p "${mark%/*}" && : >"$mark"
    echo "nightlog: the filter of $path cannot run here; the patch will leave that file out" >&2
}

recall clean && exit
if [ "$action" = clean ] || ! grep -qsx "$id" "$own/plain"; then
    run_filter && exit
    recall edited && exit
    if [ "$action" = clean ]; then echo "$id" >>"$own/plain"; else mark_unfiltered; fi
fi
cat "$scratch/in"
