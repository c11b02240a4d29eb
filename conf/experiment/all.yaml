# The paper's figures and its table.
includes: [fig1, fig2, fig3, fig3_d5, fig4, fig5, fig5_authors, fig6, fig6_wide, fig7, fig8, table1]
