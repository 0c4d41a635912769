// The manual's examples: sync, the server, fleets and the hub.

import { expect, test } from 'vitest';
import { launchBrowser } from '../../../scripts/support/browser.js';
import { deployment } from '../../support/objects.js';
import { eventually } from '../../support/process.js';
import { openTerminal } from '../../support/terminal.js';

const projectHead = (path) =>
  `apiVersion: trueup.dev/v1\nkind: Project\nname: shop\ncomponents: { web: { path: ${path} } }\n`;

export function testServicesPages(r) {
  test('the hub', { timeout: 300_000 }, async (context) => {
    await r.followAndCompare(context, 'docs/reference/hub.md');
    await r.must('kubectl --context hub create namespace shop');
    for (const block of r.examples('docs/reference/hub.md', 'yaml'))
      await r.must('kubectl --context hub apply --dry-run=server -f -', block);
  });

  test('the tutorial on syncing, and pausing', { timeout: 300_000 }, async (context) => {
    const terminal = await openTerminal(context, r);
    await terminal.follow('docs/tutorials/sync-from-git.md', {
      'kill %1': async () => {
        await terminal.follow('docs/how-to/pause.md');
        return terminal.type('kill %1 && wait');
      },
    });
  });

  test('the tutorial on the server', { timeout: 300_000 }, async (context) => {
    const terminal = await openTerminal(context, r);
    const start = async (line, announcement) => {
      const started = await terminal.type(line);
      return { ...started, found: await eventually(() => announcement.exec(started.printed())?.[0]) };
    };
    await terminal.follow('docs/tutorials/server.md', {
      'node serve.mjs 8418 &': async () => {
        const started = await start('node serve.mjs 0 &', /127\.0\.0\.1:\d+/);
        terminal.standIns.set('127.0.0.1:8418', started.found);
        return started;
      },
      'kubectl apply -f app.yaml': async () => {
        // A reader takes longer to get here than the server takes to start.
        await eventually(async () => (await terminal.type('kubectl get apps')).code === 0);
        return terminal.type('kubectl apply -f app.yaml');
      },
      'trueup ui': async () => {
        await rollBackInBrowser((await start('trueup ui &', /http:\S+#token=\S+/)).found);
        return terminal.type('kill $! && wait $!');
      },
    });
    await r.must('kubectl -n team-a delete app shop');
    for (const page of ['server', 'server-sources', 'server-rendering', 'appsets', 'forges'])
      for (const block of r.examples(`docs/reference/${page}.md`, 'yaml'))
        await r.must('kubectl -n team-a apply --dry-run=server -f -', block);
  });

  test('the tutorial on fleets', { timeout: 300_000 }, async (context) => {
    const terminal = await openTerminal(context, r);
    await terminal.type('cd');
    await terminal.follow('docs/tutorials/fleet.md');
  });

  test('the reference for git and sync, and installing', async (context) => {
    const project = `${projectHead('web.yaml')}environments: { prod: { namespace: from-git } }\n`;
    for (const folder of ['origin', 'origin/deploy'])
      r.write({ [`${folder}/trueup.yaml`]: project, [`${folder}/web.yaml`]: deployment('web') });
    const git = 'git -C origin -c user.name=test -c user.email=test@example.com';
    await r.must(`kubectl create namespace from-git && ssh-keygen -qt ed25519 -N '' -f releasers &&
      ${git} init -qb main && ${git} add . && ${git} commit -qm first &&
      ${git} -c gpg.format=ssh -c user.signingkey=$PWD/releasers tag -sm release v1.2.0`);
    r.standIns.set('https://git.example/shop.git', `file://${r.folder}/origin`);
    for (const page of ['reference/git', 'reference/sync', 'reference/web', 'how-to/run-in-a-cluster'])
      await r.followPage(context, `docs/${page}.md`);
    r.standIns.delete('https://git.example/shop.git');
  });

  test('the reference for fleets', async () => {
    const environments = r.example('docs/reference/fleets.md', 'yaml');
    r.write({ 'fleet/trueup.yaml': projectHead('../examples/fleet/web.yaml') + environments });
    expect(await r.must('trueup explain --project fleet -e prod --offline Deployment/web')).toMatch(
      /eu-1 +chosen[^]*us-1 +not chosen/,
    );
  });
}

/** The clicks that the server's tutorial describes, and what it says that each page shows. */
async function rollBackInBrowser(address) {
  const browser = await launchBrowser();
  try {
    const page = await browser.newPage();
    const shows = (text) => page.getByText(text).first().waitFor();
    await page.goto(address);
    const row = page.getByRole('row').filter({ hasText: 'team-a' });
    await row.getByText('Degraded').waitFor();
    await row.getByRole('link', { name: 'shop' }).click();
    await page.getByRole('link', { name: 'See the Events' }).click();
    await shows('Failed to pull image');
    await page.keyboard.press('Escape');
    await page.getByRole('link', { name: 'History' }).click();
    await shows('Upgrade web to 1.5');
    await shows('Not ready');
    await page.getByRole('link', { name: 'Roll back to revision 1' }).click();
    await shows('web:1.4');
    await page.getByRole('button', { name: 'Roll back' }).click();
    await page.getByRole('heading', { name: 'Rolled back' }).waitFor();
  } finally {
    await browser.close();
  }
}
