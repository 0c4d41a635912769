// The manual's examples: sync, the server, fleets and the hub.

import { expect, test } from 'vitest';

export function testServicesPages(r) {
  test('the hub', { timeout: 300_000 }, async (context) => {
    await r.followPage(context, 'docs/reference/hub.md');
    await r.must('kubectl --context hub create namespace shop');
    for (const block of r.examples('docs/reference/hub.md', 'yaml'))
      await r.must('kubectl --context hub apply --dry-run=server -f -', block);
  });

  test('git and sync', async (context) => {
    await r.must(`mkdir -p origin/deploy && for to in origin origin/deploy; do cp -r trueup.yaml db $to; done && cd origin &&
      sed -i s/web.ts/web.yaml/ trueup.yaml deploy/trueup.yaml && trueup render -f ../web.ts --set tag=1.5 | tee web.yaml > deploy/web.yaml &&
      git init -qb main && git add . && git -c user.name=test -c user.email=test@example.com commit -qm first`);
    r.standIns.set('https://git.example/shop.git', `file://${r.folder}/origin`);
    await r.must(`ssh-keygen -qt ed25519 -N '' -f releasers && git -C origin -c user.name=test -c user.email=test@example.com \
      -c gpg.format=ssh -c user.signingkey=$PWD/releasers tag -sm release v1.2.0`);
    await r.followPage(context, 'docs/reference/git.md');
    await r.followPage(context, 'docs/reference/sync.md');
    await r.must('trueup delete -e prod');
  });

  test('the server', async (context) => {
    for (const page of ['docs/reference/server.md', 'docs/reference/web.md']) await r.followPage(context, page);
    await r.must('kubectl create namespace team-a');
    for (const page of ['server', 'appsets', 'forges'])
      await r.must('kubectl apply --dry-run=server -f -', r.example(`docs/reference/${page}.md`, 'yaml'));
  });

  test('fleets', async () => {
    const head =
      'apiVersion: trueup.dev/v1\nkind: Project\nname: shop\ncomponents: { web: { path: ../examples/fleet/web.yaml } }\n';
    r.write({ 'fleet/trueup.yaml': head + r.example('docs/reference/fleets.md', 'yaml') });
    expect(await r.must('trueup explain --project fleet -e prod --offline Deployment/web')).toMatch(
      /eu-1 +chosen[^]*us-1 +not chosen/,
    );
  });
}
