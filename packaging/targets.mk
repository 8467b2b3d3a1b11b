.PHONY: deb install-test-tools test-install test-fresh
DEB_SOURCE := build/deb/esplane

# Built from a copy of the tracked files, since dpkg writes into the tree and beside it.
deb:
	@$(INSTALL) packaging/setup/build.packages plugin/strongswan.packages packaging/setup/deb.packages
	plugin/fetch-strongswan build/strongswan
	rm -rf build/deb && mkdir -p $(DEB_SOURCE)/build dist
	git ls-files -z | xargs -0 cp --parents -t $(DEB_SOURCE)
	cp -r build/strongswan $(DEB_SOURCE)/build/
	cd $(DEB_SOURCE) && dpkg-buildpackage --build=binary --no-sign
	mv build/deb/*.deb dist/

install-test-tools: test-tools
	@$(INSTALL) packaging/setup/test-install.packages

test-slow: install-test-tools

test-install: install-test-tools all .venv/dev-tools
	$(BIN)/pytest -m slow tests/install --ignore tests/install/test_fresh_system.py

test-fresh: install-test-tools all .venv/dev-tools
	$(BIN)/pytest -m slow tests/install/test_fresh_system.py
