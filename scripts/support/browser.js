// The browser that the tests and the benchmark drive.

import { existsSync } from 'node:fs';
import { delimiter, join } from 'node:path';

const NAMES = ['chromium', 'chromium-browser', 'google-chrome', 'google-chrome-stable'];
const ON_A_MAC = ['Chromium', 'Google Chrome'].map((name) => `/Applications/${name}.app/Contents/MacOS/${name}`);

export const INSTALL_CHROMIUM =
  'The web view is tested in Chromium. Install it with `apt-get install chromium`, `dnf install chromium` or ' +
  '`brew install --cask google-chrome`, or set CHROME_BIN to the program.';

export function findChromium() {
  const onPath = process.env.PATH.split(delimiter).flatMap((folder) => NAMES.map((name) => join(folder, name)));
  return [process.env.CHROME_BIN, ...onPath, ...ON_A_MAC].find((path) => path && existsSync(path));
}

/** It resolves no name, so it reaches nothing but loopback. */
export async function launchBrowser() {
  const executablePath = findChromium();
  if (!executablePath) throw new Error(INSTALL_CHROMIUM);
  const { chromium } = await import('playwright-core');
  const args = [
    '--disable-gpu',
    '--disable-quic',
    '--disable-background-networking',
    '--disable-component-update',
    '--disable-sync',
    '--no-proxy-server',
    '--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1',
  ];
  return chromium.launch({ executablePath, args });
}
