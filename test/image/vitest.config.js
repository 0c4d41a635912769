import { defineConfig } from 'vitest/config';

// Apart from `npm test`, since it needs root and a built image.
export default defineConfig({
  test: {
    include: ['test/image/*.test.js'],
    globalSetup: 'test/support/global-setup.js',
    testTimeout: 180_000,
    hookTimeout: 180_000,
  },
});
