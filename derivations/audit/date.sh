#!/bin/bash
# Stands in front of `date` in an audit's rebuild, so that a build shows a leak of the day or the
# year at once. A caller that names a time of its own gets that.
for argument; do
    case $argument in
    --d* | --f* | --re* | -[dfr]* | -[uR][dfr]*) exec /usr/bin/date "$@" ;;
    esac
done
exec /usr/bin/date --date='400 days 5 hours' "$@"
