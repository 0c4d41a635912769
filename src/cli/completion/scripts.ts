// Each script only hands the line to `trueup __complete`, so it stays right across upgrades. That prints a candidate a
// line, with a tab before its description; or `:files` where a path is wanted.

const BASH = `_trueup() {
  local line=\${COMP_LINE:0:COMP_POINT} words candidate
  read -ra words <<< "$line"
  [[ $line == *' ' ]] && words+=('')
  # Bash replaces only what follows the last = or :.
  local word=\${words[\${#words[@]}-1]}
  local kept=\${word%"\${word##*[=:]}"}
  COMPREPLY=()
  while IFS=$'\\t' read -r candidate _; do
    if [[ $candidate == :files ]]; then compopt -o default 2>/dev/null; return 0; fi
    COMPREPLY+=("$(printf %q "\${candidate#"$kept"}")")
  done < <(command trueup __complete "\${words[@]:1}" 2>/dev/null)
}
complete -F _trueup trueup
`;

const ZSH = `#compdef trueup
_trueup() {
  local -a lines candidates
  local line tab=$'\\t'
  lines=("\${(@f)$(command trueup __complete "\${(@Q)words[2,CURRENT]}" 2>/dev/null)}")
  if [[ $lines[1] == :files ]]; then compset -P '--*='; _files; return; fi
  for line in $lines; do candidates+=("\${\${line//:/\\\\:}/$tab/:}"); done
  _describe trueup candidates
}
if [[ $funcstack[1] == _trueup ]]; then _trueup; else compdef _trueup trueup; fi
`;

const FISH = `function __trueup
  set -l word (commandline -ct)
  set -l lines (command trueup __complete (commandline -opc)[2..] "$word" 2>/dev/null)
  if test "$lines[1]" = :files
    __fish_complete_path (string replace -r -- '^--[^=]*=' '' "$word")
  else
    string join \\n -- $lines
  end
end
complete -c trueup -f -a '(__trueup)'
`;

export const SCRIPTS: ReadonlyMap<string, string> = new Map(Object.entries({ bash: BASH, zsh: ZSH, fish: FISH }));
