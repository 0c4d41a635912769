// The web view's command, and the flags that add it to a server.

import { InvalidArgumentError, Option } from 'commander';
import type { Definition } from './definition.ts';
import { clusterFlags, listed, named, namespaceFlag, planFlags, projectFlag } from './flags.ts';

const readOnlyFlag = (): Option => new Option('--read-only', 'disable every action in the web view');

function parsePort(text: string): number {
  if (!/^\d{1,5}$/.test(text) || Number(text) > 65_535) throw new InvalidArgumentError('It must be a port.');
  return Number(text);
}

export const uiDefinition = (): Definition => ({
  usage: 'ui',
  description: 'serve a web view of every app, with its health and pending changes, until stopped',
  options: [
    new Option('--no-open', 'print the address, and do not open a browser'),
    readOnlyFlag(),
    new Option('--port <number>', 'the loopback port to listen on (default: any free port)').argParser(parsePort),
    namespaceFlag('show only the apps in this namespace'),
    ...[projectFlag(), ...planFlags()].map((option) => option.helpGroup('Planning a project:')),
    ...clusterFlags(),
  ],
  examples: ['ui', 'ui --no-open --read-only --context prod'],
  handler: async () => (await import('../commands/ui.ts')).uiCommand,
});

export const serverUiFlags = (): Option[] =>
  [
    new Option('--ui', 'also serve the web view, to users who sign in with OpenID Connect'),
    readOnlyFlag(),
    named('--ui-url <url>', 'the URL at which users reach the web view (default: loopback only)'),
    named('--oidc-issuer <url>', 'the issuer URL of the OpenID Connect provider'),
    named('--oidc-client-id <id>', 'the client ID that is registered with the provider'),
    named(
      '--oidc-secret <name>',
      "a Secret in the server's namespace that holds the client secret under the key clientSecret",
    ),
    listed('--oidc-scope <scopes>', 'the scopes to request besides openid (default: email,profile)'),
    named('--oidc-username-claim <claim>', "the claim that holds the user's name (default: email)"),
    named('--oidc-username-prefix <prefix>', "a prefix to add to the user's name"),
    named('--oidc-groups-claim <claim>', "the claim that holds the user's groups (default: groups)"),
    named('--oidc-groups-prefix <prefix>', "a prefix to add to each of the user's groups"),
  ].map((option) => option.helpGroup('Web view:'));
