# SPDX-License-Identifier: BSD-3-Clause
# shellcheck shell=bash

# Commands and options are read from the help, so the two cannot drift apart.
_mlsctl() {
	local words=
	if ((COMP_CWORD == 1)); then
		words="--help --version $("$1" --help | sed -n 's/^  \([a-z-]*\)  *[A-Z].*/\1/p')"
	elif [[ $3 == --encoding ]]; then
		words="hex base64 raw"
	elif [[ $3 == --cipher ]]; then
		words="aes256-gcm aegis"
	elif [[ $3 == --driver ]]; then
		words="ublk nbd"
	elif [[ $3 == --block-size ]]; then
		words="4096 512"
	elif [[ $2 == -* ]]; then
		words=$("$1" "${COMP_WORDS[1]}" --help 2>/dev/null | sed -n 's/^  \(--[a-z-]*\).*/\1/p')
	fi
	mapfile -t COMPREPLY < <(compgen -W "$words" -- "$2")
}

complete -o default -F _mlsctl mlsctl
