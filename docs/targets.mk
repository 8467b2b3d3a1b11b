.PHONY: report-image

# Redraws the picture in the docs. It needs chromium, and an otherwise idle machine.
report-image: all
	$(BIN)/esplane demo
	chromium --headless $$([ $$(id -u) = 0 ] && echo --no-sandbox) --hide-scrollbars \
		--window-size=1280,1490 \
		--screenshot=docs/images/report.png esplane-demo/report.html
