import { commands } from '../../src/cli/definitions/commands.ts';

/** Every command's definition, by its words, such as `state save`. */
export function allCommands(definitions = commands(), before = []) {
  return new Map(
    definitions.flatMap((definition) => {
      const words = [...before, definition.usage.split(' ')[0]];
      return [[words.join(' '), definition], ...allCommands(definition.subcommands ?? [], words)];
    }),
  );
}

/** The name of the command that these words call. */
export const commandIn = (words) => [words.slice(0, 2).join(' '), words[0]].find((name) => allCommands().has(name));
