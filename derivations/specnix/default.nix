# specnix itself, as a static program: built by conda-forge's Rust from the crates in Cargo.lock.
{ project, plan, mirrors, nodesWith, shellWith }:
let
  inherit (builtins) concatStringsSep elem filter head listToAttrs readFile split stringLength
    substring;

  rust = {
    rustc = {
      path = "linux-64/rust-1.95.0-h53717f1_1.conda";
      sha256 = "0f7965acec00e5b35d7b4748ea0da57249ab3db2177d13eb87909c0a142148b5";
    };
    std = {
      path = "noarch/rust-std-x86_64-unknown-linux-gnu-1.95.0-h2c6d0dc_1.conda";
      sha256 = "5d2e2b38a6d2a7653afc93706da04a5a14a6de9834cd34c0a2f4d7af619a3bc6";
    };
  };

  # All that the compiler reads. Nothing here is an input of the plan.
  compiled = [
    "Cargo.lock" "Cargo.toml" "crates" "derivations" "examples" "fuzz" "patches"
    "specnix.lock" "specnix.results" "specnix.toml" "src"
  ];
  source = builtins.path {
    name = "specnix-source";
    path = project;
    filter = path: _:
      let inside = substring (stringLength (toString project) + 1) (-1) path;
      in elem (head (split "/" inside)) compiled;
  };

  crates = filter (it: it ? checksum) (builtins.fromTOML (readFile (project + "/Cargo.lock"))).package;
  fileOf = crate: "${crate.name}-${crate.version}.crate";
  forCrates = name: value: listToAttrs (map (it: { name = name it; value = value it; }) crates);

  download = repository: name: pin: { kind = "download"; inherit repository name; } // pin;
  unpacked = name: { kind = "unpack"; format = "conda"; inherit name; archive = "@${name}.conda"; };

  build = profile: (nodesWith (forCrates fileOf
    (it: download "crates" (fileOf it) { path = "${it.name}/${it.version}/download"; sha256 = it.checksum; })
  // {
    "@source" = { kind = "given"; value = source; };
    "@rustc.conda" = download "conda-forge" "rustc.conda" rust.rustc;
    "@rust-std.conda" = download "conda-forge" "rust-std.conda" rust.std;
    "@rustc" = unpacked "rustc";
    "@rust-std" = unpacked "rust-std";
    "@specnix" = {
      kind = "run";
      name = "specnix";
      # The smallest root of the plan that has a C compiler, which some crates need.
      root = plan.targets.example-cmake.develop.root;
      inputs = forCrates (it: "crates/${fileOf it}") fileOf
        // { source = "@source"; rustc = "@rustc"; rust-std = "@rust-std"; };
      env = { inherit profile; };
      script = readFile ./build.sh;
    };
  }))."@specnix";

  # specnix cannot fetch the files that it is itself built from.
  lacking = filter (name: !mirrors ? ${name}) [ "conda-forge" "crates" "debian" ];
  noAddresses = derivation {
    name = "specnix";
    system = plan.platform;
    builder = (import ../nix/first-programs.nix).fail;
    args = [ "Building specnix needs a URL for: ${concatStringsSep ", " lacking}. Give them under [mirrors] in specnix.toml or through lib.withMirrors; see docs/nix.md.\n" ];
  };

  package = profile: (if lacking == [ ] then build profile else noAddresses) // {
    meta = { description = "Builds ML GPU libraries from RPM specs"; mainProgram = "specnix"; };
  };
  specnix = package "release" // { unoptimised = package "dev"; };
in
{
  packages = { inherit specnix; default = specnix; };
  apps.default = { type = "app"; program = "${specnix}/bin/specnix"; meta = { inherit (specnix.meta) description; }; };
  devShells.default = shellWith "specnix" plan.targets.example-cmake "PATH=${specnix}/bin:$PATH";
}
