// The web view: an HTTP API over app/, and the page that is built from web/. See docs/reference/web.md.
//
//   http/   what every request passes: Host, Origin, limits, headers      auth/   the one-time token, OIDC, sessions
//   view/   each user's clusters, and the rows of their apps              api/    the routes, and the event stream
//
// Every request to a cluster is made as the user, and what comes from a shared informer is first checked against the
// user's rights. Whatever leads to a write is read from the API server. Nothing is stored but the key of the sessions.

export { uiRules } from './install.ts';
export { loadLocalUi, loadServerUi } from './lazy.ts';
export type { OidcOptions } from './options.ts';
