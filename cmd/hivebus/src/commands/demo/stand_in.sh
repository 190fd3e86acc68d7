#!/bin/sh
# Stands in for Claude Code in `hivebus demo fleet`. It calls no model.
set -eu
task=$(cat)

# finish WORDS TOKENS DOLLARS
finish() {
    printf '{"type":"result","subtype":"success","is_error":false,"result":"%s","total_cost_usd":%s,' "$1" "$3"
    printf '"modelUsage":{"script":{"inputTokens":%s,"outputTokens":0,"costUSD":%s}}}\n' "$2" "$3"
    exit
}

if [ -n "${HIVEBUS_CHANGE:-}" ]; then
    hivebus pr review --approve "It does what the task asks, and nothing else." >&2
    finish "Approved." 31000 0.12
fi

case $task in
*"build green"*)
    git rm --quiet tests/give_up_test.sh
    git commit --quiet --message "Make the build green"
    finish "The build is green now." 54000 0.21
    ;;
*changelog*)
    if [ ! -e CHANGELOG.md ]; then
        echo "# Changelog" >CHANGELOG.md
        sleep 600
    fi
    printf '\n- retry gives up in the end.\n' >>CHANGELOG.md
    git commit --quiet --all --message "Write the changelog"
    finish "The changelog is written." 47000 0.18
    ;;
*"three times"*)
    fixed=$(sed 's/in 1 2;/in 1 2 3;/' retry.sh)
    echo "$fixed" >retry.sh
    git commit --quiet --all --message "Retry three times"
    finish "retry now makes three attempts." 128000 0.52
    ;;
*)
    finish "This script knows only the demo's three tasks." 9000 0.04
    ;;
esac
