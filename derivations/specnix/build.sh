# shellcheck shell=bash disable=SC2154 # default.nix sets `profile`
# Builds /out/bin/specnix with no network. It is static, so it runs where there is no /lib64.
set -euo pipefail
export PATH=/build/rust/bin:/usr/bin CARGO_HOME=/build/cargo CARGO_INCREMENTAL=0
platform=x86_64-unknown-linux-gnu

# rustc looks for the standard library beside its own real file.
mkdir rust crates
cp -R --no-preserve=ownership /step/rustc/{bin,lib} rust
chmod -R u+w rust
cp -R /step/rust-std/lib rust

for file in /step/crates/*.crate; do
  tar -xf "$file" -C crates
  read -r checksum _ < <(sha256sum "$file")
  printf '{"files":{},"package":"%s"}' "$checksum" >"crates/$(basename "$file" .crate)/.cargo-checksum.json"
done

# With a target named, the flags spare the macros and build scripts, which cannot be static.
RUSTFLAGS='-C target-feature=+crt-static' cargo build --frozen --bins \
  --manifest-path /step/source/Cargo.toml --target-dir target --target $platform \
  --profile "$profile" --jobs "$SPECNIX_JOBS" \
  --config 'source.crates-io.replace-with="pinned"' --config 'source.pinned.directory="/build/crates"'
install -D -s target/$platform/*/specnix /out/bin/specnix
