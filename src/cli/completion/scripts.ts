// Each script only hands the line to `trueup __complete`, so it stays right across upgrades. That prints a candidate a
// line, with a tab before its description; or `:files` where a path is wanted.

const BASH = `_trueup() {
  local line=\${COMP_LINE:0:COMP_POINT} words candidate
  read -a words <<< "$line"
  [[ $line == *' ' ]] && words+=('')
  # Bash replaces only what follows the last = or :.
  local word=\${words[\${#words[@]}-1]}
  local kept=\${word%"\${word##*[=:]}"}
  COMPREPLY=()
  while IFS=$'\\t' read -r candidate _; do
    [[ $candidate == :files ]] && break
    COMPREPLY+=("$(printf %q "\${candidate#"$kept"}")")
  done < <(command trueup __complete "\${words[@]:1}" 2>/dev/null)
}
complete -o default -F _trueup trueup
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
  command trueup __complete (commandline -opc)[2..] "$word" 2>/dev/null
end
complete -c trueup -f -a '(__trueup | string match -v :files)'
complete -c trueup -F -n '__trueup | string match -q :files'
`;

export const SCRIPTS: ReadonlyMap<string, string> = new Map(Object.entries({ bash: BASH, zsh: ZSH, fish: FISH }));
