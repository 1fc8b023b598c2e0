#!/bin/bash
# Pushes and pulls beside `nix copy` with zstd, and serves a large file beside nginx.
#
# Usage: bench/cache.sh SPECNIX [ROUNDS]
#
# The content is some folders of a CUDA root's /usr, or $BENCH_FOLDERS. Both tools move the same
# paths. It needs port $NGINX_PORT (18080) of loopback.
specnix=$(realpath "$1")
rounds=${2:-3}
# shellcheck source=bench/lib.sh
. "$(dirname "$0")/lib.sh"
need curl
use_nix sid
"$repository/tests/tools/unpack.sh" nginx "$repository/target/tmp/nginx"
cd "$work"
export SPECNIX_WRITE_TOKEN=$SRANDOM$SRANDOM
export SPECNIX_CACHE_TOKEN=$SPECNIX_WRITE_TOKEN
echo "machine 127.0.0.1 login nix password $SPECNIX_WRITE_TOKEN" >netrc

cp "$repository/specnix.lock" .
printf "[targets.big]\nspec = 'big.spec'\n" >specnix.toml
cat >big.spec <<END
Name: big
Version: 1
Release: 1
Summary: Real programs to compress
License: MIT
BuildRequires: gcc-c++ cuda-nvcc-12-6
%description
%install
mkdir -p %{buildroot}/usr/share/big
for folder in ${BENCH_FOLDERS:-bin include lib local}; do
    tar -cf %{buildroot}/usr/share/big/\$folder.tar -C /usr \$folder
done
%files
/usr/share/big
END
timed "$specnix" cache keygen bench
timed "$specnix" build big

# Usage: empty FOLDER. Its folders stay, as a server may be using them.
empty() {
    [ ! -e "$1" ] || { chmod -R u+w "$1" && find "$1" -type f -delete; }
    rm -rf "$XDG_CACHE_HOME"
    sync
}

serve() {
    mkfifo "$1.url"
    "$specnix" cache serve -q --dir "$1" --listen 0 >"$1.url" &
    servers+=($!)
    read -r _ _ url <"$1.url"
}

push_ours() { "$specnix" cache push "$ours_url" big --key bench.secret --private --results-only; }
push_theirs() { nix copy --netrc-file "$work/netrc" --to "$theirs_url?compression=zstd" "${paths[@]}"; }
pull_ours() { "$specnix" --store pulled cache pull "$ours_url" big --trust bench.public; }
# A build also hashes each file, for the provenance that it signs.
build_ours() { "$specnix" --store pulled build big -o pulled-result --cache "$ours_url" --trust bench.public; }
build_theirs() { pull_theirs; }
pull_theirs() { nix copy --from "$theirs_url" --to "$work/pulled" "${wanted[@]}"; }

# Usage: compare VERB WORK [TARGET]. Runs both tools in turn, from nothing each time.
compare() {
    local side cpus=()
    for _ in $(seq "$rounds"); do
        for side in ours theirs; do
            if [ "$1" = push ]; then empty $side; else empty pulled && rm -rf pulled; fi
            timed "$1_$side"
            echo "0 $wall" >>"$side.wall"
            echo "0 $cpu" >>"$side.cpu"
        done
    done
    cpus=("$(median ours.cpu)" "$(median theirs.cpu)")
    row "$2, $megabytes MB" 'nix copy, zstd' "$(median ours.wall)" "$(median theirs.wall)" s "${3-}"
    echo "  the client's CPU seconds: ${cpus[0]} and ${cpus[1]}"
    rm {ours,theirs}.{wall,cpu}
}

content_of() { nix-store --query --size "$@" | awk '{ sum += $1 } END { printf "%.0f", sum / 1e6 }'; }
size_of() { du -sb "$1/nar" | awk '{ print $1 / 1e6 }'; }

# A first push and pull tell which paths specnix moves. Nix moves the same.
ours_url=$work/ours theirs_url=file://$work/theirs
timed push_ours
mapfile -t paths < <(grep -l '^CA: ' ours/*.narinfo | xargs sed -n 's/^StorePath: //p')
timed nix copy --from "file://$work/ours" "${paths[@]}"
timed pull_ours
wanted=()
for path in "${paths[@]}"; do [ ! -e "pulled/paths/${path##*/}" ] || wanted+=("$path"); done

for place in 'a folder' 'our server'; do
    if [ "$place" = 'our server' ]; then
        serve ours && ours_url=$url
        serve theirs && theirs_url=$url
    fi
    megabytes=$(content_of "${paths[@]}")
    compare push "cache push, $place" '≤ 1'
    megabytes=$(content_of "${wanted[@]}")
    compare pull "cache pull, $place" '≤ 0.67'
done
compare build 'build from our server, with provenance'
row 'cache size' 'nix copy, zstd' "$(size_of ours)" "$(size_of theirs)" MB '≤ 1.05'

# These are the settings of Debian's own nginx.conf, less its log.
port=${NGINX_PORT:-18080}
cat >nginx.conf <<END
daemon off; worker_processes auto; pid $work/nginx.pid; user $(id -un) $(id -gn);
events {}
http {
    sendfile on; tcp_nopush on; access_log off;
    $(for kind in client_body proxy fastcgi uwsgi scgi; do echo "${kind}_temp_path $work/nginx;"; done)
    server { listen 127.0.0.1:$port; root $work/ours; }
}
END
"$repository/target/tmp/nginx/usr/sbin/nginx" -e stderr -c "$work/nginx.conf" &
servers+=($!)
file=$(find ours/nar -type f -printf '%s nar/%f\n' | sort -n | tail -1)
curl -fsSI --noproxy '*' --retry 5 --retry-connrefused "http://127.0.0.1:$port/${file#* }" >/dev/null

downloads=16
download() {
    local urls=()
    for _ in $(seq $downloads); do urls+=("$1/${file#* }"); done
    printf '%s\n' "${urls[@]}" | xargs -P "$clients" -n $((downloads / clients)) curl -fsS --noproxy '*' >/dev/null
}
from_ours() { download "$ours_url"; }
from_nginx() { download "http://127.0.0.1:$port"; }
rate() { awk "BEGIN { print $downloads * ${file% *} / 1e9 / $1 }"; }
for clients in 1 8; do
    rm -f from_*.times
    race $((2 * rounds + 1)) from_ours from_nginx
    row "cache serve, $((${file% *} / 1000000)) MB to $clients at once" nginx "$(rate "$ours")" "$(rate "$theirs")" GB/s '≥ 0.7'
done
