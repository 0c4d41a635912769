// docs/reference/commands.md, from the definitions that `--help` prints.

import { anchorOf, code, link, page, prose, table } from './markdown.js';

const INTRODUCTION = `This page lists every command and flag. \`trueup COMMAND --help\` prints the same text for one command.
[The command line](command-line.md) covers output, exit codes and environment variables.

A flag that several commands share is described under the first of them, and the others refer to that command.`;

/** The page that explains a command, by the command's first words. */
const GUIDES = {
  'applying.md': ['apply', 'diff', 'status', 'list', 'delete', 'render'],
  'hooks.md': ['test'],
  'web.md': ['ui'],
  '../how-to/roll-back.md': ['history', 'rollback'],
  'projects.md': ['init', 'params'],
  'types.md': ['types'],
  'repositories.md': ['lock'],
  '../how-to/migrate-from-kubectl-or-helm.md': ['import helm'],
  '../how-to/migrate-from-argo-cd-or-flux.md': ['import argocd', 'import flux'],
  'fleets.md': ['explain'],
  'sync.md': ['sync', 'pause', 'resume', 'allow-prune', 'install sync'],
  'server.md': ['server', 'approve', 'install server'],
  'controllers.md': ['controller', 'install controller'],
  'hub.md': ['hub', 'install hub'],
  'state.md': ['state'],
  'sandbox.md': ['sandbox'],
  'command-line.md#shell-completion': ['completion'],
};

const sentence = (text) => `${prose(text.replace(/^[a-z]/, (first) => first.toUpperCase()))}.`;
const groupOf = (option) => option.helpGroupHeading?.replace(/:$/, '');

function describe({ flags, description, argChoices, defaultValue, mandatory }) {
  if (!description) throw new Error(`${flags} has no description`);
  const notes = [
    mandatory && 'Required.',
    argChoices && `Values: ${argChoices.map(code).join(', ')}.`,
    defaultValue !== undefined && `Default: ${code(defaultValue)}.`,
  ];
  return [sentence(description), ...notes.filter(Boolean)].join(' ');
}

const rowOf = (option) => [code(option.flags), describe(option)];
const keyOf = (option) => rowOf(option).join();
const commandLink = (name) => `[${code(name)}](${anchorOf(`trueup ${name}`)})`;

function groupBy(items, keyFor) {
  const keys = [...new Set(items.map(keyFor))];
  return keys.map((key) => [key, items.filter((item) => keyFor(item) === key)]);
}

function flatten(definitions, before = []) {
  return definitions.flatMap((definition) => {
    const [word, ...operands] = definition.usage.split(' ');
    const name = [...before, word].join(' ');
    const own = { ...definition, name, operands, shown: definition.options.filter(({ hidden }) => !hidden) };
    return [...(definition.handler ? [own] : []), ...flatten(definition.subcommands ?? [], [...before, word])];
  });
}

/** The flags that `owner` describes, with a link in place of each whole group of them. */
function references(options, owner) {
  const isAmong = (option) => options.some((other) => keyOf(other) === keyOf(option));
  const groups = groupBy(owner.shown, groupOf).filter(([group, members]) => group && members.every(isAmong));
  const inGroups = groups.flatMap(([, members]) => members.map(keyOf));
  const names = options.filter((option) => !inGroups.includes(keyOf(option))).map(({ long }) => code(long));
  return `As in ${commandLink(owner.name)}: ${[...names, ...groups.map(([group]) => link(group))].join(', ')}.`;
}

function commandSection(command, ownerOf) {
  const { name, operands, description, options, shown, examples } = command;
  const own = shown.filter((option) => ownerOf(option) === command);
  const inherited = shown.filter((option) => !own.includes(option));
  const flagTable = (some) => some.length > 0 && table(['Flag', 'Description'], some.map(rowOf));
  const hidden = options.filter((option) => option.hidden).map(({ long }) => code(long));
  const guide = Object.keys(GUIDES).find((file) => GUIDES[file].some((words) => `${name} `.startsWith(`${words} `)));
  if (!guide) throw new Error(`no page explains trueup ${name}`);
  return [
    `## trueup ${name}`,
    `${code(['trueup', name, ...operands].join(' '))}: ${prose(description)}. See [${guide.replace(/^.*\/|#.*/g, '')}](${guide}).`,
    `\`\`\`console\n${examples.map((example) => `$ trueup ${example}`).join('\n')}\n\`\`\``,
    flagTable(own.filter((option) => !groupOf(option))),
    groupBy(inherited, ownerOf)
      .map(([owner, some]) => references(some, owner))
      .join('\n'),
    hidden.length > 0 && `Also accepted, so that other command lines work unchanged: ${hidden.join(', ')}.`,
    groupBy(own.filter(groupOf), groupOf).map(([group, some]) => [`### ${group}`, flagTable(some)]),
  ];
}

function contents(definitions) {
  const rows = [];
  for (const definition of definitions) {
    if (definition.heading) rows.push([definition.heading.replace(/:$/, ''), []]);
    rows.at(-1)[1].push(...flatten([definition]).map(({ name }) => commandLink(name)));
  }
  return table(
    ['Task', 'Commands'],
    rows.map(([task, names]) => [task, names.join(', ')]),
  );
}

export function commandsPage(definitions) {
  const commands = flatten(definitions);
  const owners = new Map(commands.toReversed().flatMap((one) => one.shown.map((option) => [keyOf(option), one])));
  const ownerOf = (option) => owners.get(keyOf(option));
  return page('src/cli/definitions', [
    '# Commands',
    INTRODUCTION,
    contents(definitions),
    commands.map((command) => commandSection(command, ownerOf)),
  ]);
}
