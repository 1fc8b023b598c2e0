#!/bin/bash
# Runs a Nix builder behind an sshd on loopback, with no root and no change to the system.
#
# usage: builder.sh SSHD DIR NAME PORT
#
# SSHD is a folder for Debian's openssh-server. DIR/ssh_config, for `ssh -F`, gains the host NAME,
# and DIR/NAME.machine holds its address for --builders. Its store is DIR/NAME/root, and its Nix the
# one on PATH. All its processes are in one namespace, so killing this one is like pulling its plug.
set -euo pipefail
sshd=$1 dir=$2 name=$3 port=$4
tools=$(dirname "$0")
home=$dir/$name

flock "$0" "$tools/install.sh" openssh-client libwrap0 >&2
flock "$0" "$tools/unpack.sh" openssh-server "$sshd"
mkdir -p "$home"
for key in host user; do ssh-keygen -q -t ed25519 -N '' -f "$home/$key"; done
echo "$name $(<"$home/host.pub")" >"$home/known_hosts"
echo "builder:x:1000:1000::$home:/bin/sh" >"$home/passwd"
echo "ssh-ng://$name?remote-program=$(command -v nix-daemon)&remote-store=$home/root" >"$home.machine"

cat >>"$dir/ssh_config" <<END
Host $name
    HostName 127.0.0.1
    Port $port
    User builder
    IdentityFile $home/user
    IdentityAgent none
    HostKeyAlias $name
    UserKnownHostsFile $home/known_hosts
END
cat >"$home/sshd_config" <<END
ListenAddress 127.0.0.1:$port
HostKey $home/host
AuthorizedKeysFile $home/user.pub
AuthenticationMethods publickey
StrictModes no
PidFile none
END
# Since OpenSSH 9.8 the server is several programs.
for part in Session Auth; do
    program=$sshd/usr/lib/openssh/sshd-${part,}
    [ ! -e "$program" ] || echo "Sshd${part}Path $program" >>"$home/sshd_config"
done

# shellcheck disable=SC2016 # the inner shell expands them
exec unshare --map-root-user --mount-proc --pid --kill-child sh -ec '
    mount --bind "$0/passwd" /etc/passwd
    unshare --map-user=1000 --map-group=1000 "$1" -D -e -f "$0/sshd_config"; exit
' "$home" "$sshd/usr/sbin/sshd"
