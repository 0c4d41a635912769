// A real OpenID provider on loopback. Its sign-in page has a button for each user, and asks for no password.

import { generateKeyPairSync, sign } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { text } from 'node:stream/consumers';

export const CLIENT_SECRET = 'the secret of trueup-confidential';

/**
 * `users` has each user's claims, by the name on the button, and may be added to later. A user's `email` is
 * NAME@example.com unless the claims say otherwise. `flags` make `trueup server --ui` use the provider, on any port of
 * loopback. Set `provider.alter` to a function that changes the claims of each ID token before it is signed.
 */
export async function startProvider(users = {}) {
  const { default: Provider } = await import('oidc-provider');
  const server = createServer();
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const issuer = `http://127.0.0.1:${server.address().port}`;
  const { privateKey } = generateKeyPairSync('ec', { namedCurve: 'P-256' });
  // A native client may choose its port.
  const client = {
    application_type: 'native',
    redirect_uris: ['http://127.0.0.1/auth/callback'],
    id_token_signed_response_alg: 'ES256',
  };
  const oidc = new Provider(issuer, {
    clients: [
      { ...client, client_id: 'trueup', token_endpoint_auth_method: 'none' },
      { ...client, client_id: 'trueup-confidential', client_secret: CLIENT_SECRET },
    ],
    jwks: { keys: [{ ...privateKey.export({ format: 'jwk' }), kid: 'only' }] },
    cookies: { keys: ['for tests'] },
    claims: { email: ['email', 'email_verified'], profile: ['groups'] },
    conformIdTokenClaims: false,
    features: { devInteractions: { enabled: false } },
    pkce: { required: () => true },
    ttl: { AccessToken: 600, Grant: 600, IdToken: 600, Interaction: 600, Session: 600 },
    findAccount: (_, name) => ({
      accountId: name,
      claims: () => ({ sub: name, email: `${name}@example.com`, email_verified: true, ...users[name] }),
    }),
  });
  const provider = {
    issuer,
    users,
    flags: ['--oidc-issuer', issuer, '--oidc-client-id', 'trueup'],
    close: () => server.close().closeAllConnections(),
  };

  oidc.use(async (context, next) => {
    await next();
    if (!provider.alter || !context.body?.id_token) return;
    const [header, payload] = context.body.id_token.split('.');
    const { key = privateKey, ...claims } = provider.alter(JSON.parse(Buffer.from(payload, 'base64url')));
    const signed = `${header}.${Buffer.from(JSON.stringify(claims)).toString('base64url')}`;
    const signature = sign('sha256', Buffer.from(signed), { key, dsaEncoding: 'ieee-p1363' });
    context.body.id_token = `${signed}.${signature.toString('base64url')}`;
  });

  const interact = async (request, response) => {
    const { params } = await oidc.interactionDetails(request, response);
    if (request.method === 'GET') {
      const buttons = Object.keys(users).map((name) => `<button name="user" value="${name}">${name}</button>`);
      const page = `<!doctype html><html lang="en"><title>Sign in</title><form method="post">${buttons.join(' ')}</form>`;
      return response.writeHead(200, { 'content-type': 'text/html' }).end(page);
    }
    const accountId = new URLSearchParams(await text(request)).get('user');
    if (!Object.hasOwn(users, accountId))
      return oidc.interactionFinished(request, response, { error: 'access_denied' });
    const grant = new oidc.Grant({ accountId, clientId: params.client_id });
    grant.addOIDCScope(params.scope);
    return oidc.interactionFinished(request, response, {
      login: { accountId },
      consent: { grantId: await grant.save() },
    });
  };
  const answer = oidc.callback();
  server.on('request', (request, response) => {
    if (!request.url.startsWith('/interaction/')) return void answer(request, response);
    interact(request, response).catch((error) => response.writeHead(500).end(error.message));
  });
  return provider;
}
