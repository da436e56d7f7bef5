# SPDX-License-Identifier: BSD-3-Clause
# shellcheck shell=bash

# The flags depend on the SPDK that mls_tgt was built with, so they are read from its help.
_mls_tgt() {
	COMPREPLY=()
	if [[ $2 == -* ]]; then
		mapfile -t COMPREPLY < <(compgen -W "$("$1" --help | grep -oE -- '--[a-z][a-z-]+')" -- "$2")
	fi
}

complete -o default -F _mls_tgt mls_tgt
