// The web view's command, and the flags that add it to a server.

import { InvalidArgumentError, Option } from 'commander';
import type { Definition } from './definition.ts';
import { clusterFlags, listed, named, namespaceFlag, planFlags, projectFlag } from './flags.ts';

const readOnlyFlag = (): Option => new Option('--read-only', 'offer no action');

function parsePort(text: string): number {
  if (!/^\d{1,5}$/.test(text) || Number(text) > 65_535) throw new InvalidArgumentError('It must be a port.');
  return Number(text);
}

export const uiDefinition = (): Definition => ({
  usage: 'ui',
  description: 'show every app in a browser, with what is wrong and what would change, until stopped',
  options: [
    new Option('--no-open', 'only print the address'),
    readOnlyFlag(),
    new Option('--port <number>', 'the port on loopback (default: any that is free)').argParser(parsePort),
    namespaceFlag('show only this namespace'),
    ...[projectFlag(), ...planFlags()].map((option) => option.helpGroup("For a project's plans:")),
    ...clusterFlags(),
  ],
  examples: ['ui', 'ui --no-open --read-only --context prod'],
  handler: async () => (await import('../commands/ui.ts')).uiCommand,
});

export const serverUiFlags = (): Option[] =>
  [
    new Option('--ui', 'also serve the web view, to users who sign in with OpenID Connect'),
    readOnlyFlag(),
    named('--ui-url <url>', 'the address at which users reach it (default: only loopback)'),
    named('--oidc-issuer <url>', "the provider's issuer"),
    named('--oidc-client-id <id>', "the server's client at the provider"),
    named('--oidc-secret <name>', "a Secret in the server's namespace, with the key clientSecret"),
    listed('--oidc-scope <scopes>', 'the scopes to ask for, besides openid (default: email,profile)'),
    named('--oidc-username-claim <claim>', "the claim with the user's name (default: email)"),
    named('--oidc-username-prefix <prefix>', 'goes before the name'),
    named('--oidc-groups-claim <claim>', "the claim with the user's groups (default: groups)"),
    named('--oidc-groups-prefix <prefix>', 'goes before each group'),
  ].map((option) => option.helpGroup('Web view:'));
