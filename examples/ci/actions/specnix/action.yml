name: Set up specnix
description: Installs the specnix that an earlier job built, and lets it make sandboxes

inputs:
  debian:
    description: The address of a Debian archive, since Ubuntu's apt knows none
    required: true

runs:
  using: composite
  steps:
    - uses: actions/download-artifact@v4
      with:
        name: specnix
        path: ${{ runner.temp }}
    - name: Install it
      shell: bash
      env:
        DEBIAN: ${{ inputs.debian }}
      run: |
        sudo install "$RUNNER_TEMP/specnix" /usr/local/bin/
        mkdir -p ~/.config/specnix
        printf "[mirrors]\ndebian = '%s'\n" "$DEBIAN" >~/.config/specnix/config.toml
    - name: Allow user namespaces, which Ubuntu 24.04 blocks
      shell: bash
      run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
    - name: Check the machine and the lock
      shell: bash
      run: |
        specnix doctor
        specnix lock --check
