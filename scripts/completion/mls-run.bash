# SPDX-License-Identifier: BSD-3-Clause
# shellcheck shell=bash

_mls_run() {
	local words=
	if ((COMP_CWORD == 1)); then
		words="--help --version $("$1" --help | sed -n '/^  /{s/(.*//;p}')"
	elif [[ ${COMP_WORDS[1]} == rpc.py && $2 != -* && $3 != -* ]]; then
		words=$("$1" rpc.py --help 2>/dev/null | sed -n 's/^    \([a-z][a-z0-9_]*\).*/\1/p')
	fi
	mapfile -t COMPREPLY < <(compgen -W "$words" -- "$2")
}

complete -o default -F _mls_run mls-run
